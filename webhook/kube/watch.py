"""List, then watch, for ever: one kind of object, fed to a sink event by event."""

import logging
import random
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import Generic, Protocol, TypeVar

import msgspec
from prometheus_client import Counter, Gauge

from webhook.api.objects import Metadata, Object
from webhook.kube.client import Client, Query
from webhook.kube.decoding import decoder_of
from webhook.kube.errors import ApiError, Forbidden, Gone, NotFound, Throttled, refusal
from webhook.kube.isolation import Failure, Isolation, ObjectName, failure_of
from webhook.kube.resources import BALLAST_GROUP, DEFINITIONS, Resource

log = logging.getLogger(__name__)

T = TypeVar("T", bound=Object)
T_contra = TypeVar("T_contra", bound=Object, contravariant=True)

# A quiet cluster and a dead connection look alike. So the server is asked to end each stream
# after STREAM_SECONDS, and silence for longer than STALE_AFTER can only be a fault.
STREAM_SECONDS = 5
STALE_AFTER = 10.0
# After a fault, only an event or a stream that ends on time proves that the watch works. So the
# next stream is this short.
_TRIAL_SECONDS = 1
# A new CRD's first watch may get a 429 or a 410 while the server fills its cache. A list this new
# is still trusted then, or the pods that were applied with a policy would miss their pins.
_NEW_LIST = 2.0
_MAX_BACKOFF = 4.0
_ABSENT_RETRY = 2.0

RELISTS = Counter("ballast_watch_lists_total", "Full lists of a resource.", ["resource"])
ERRORS = Counter("ballast_watch_errors_total", "Lists and watches that failed.", ["resource"])
VERSION = Gauge("ballast_watch_resource_version", "How far each watch has read.", ["resource"])
UNREADABLE = Counter(
    "ballast_watch_unreadable_total", "Objects skipped because they were malformed.", ["resource"]
)


class Sink(Protocol[T_contra]):
    """Where a watch keeps its objects. Every call comes from the watch's own thread."""

    def begin_list(self) -> None:
        """A full list follows, through `put`. This may be called again before `end_list`."""

    def put(self, item: T_contra) -> None:
        """Add or replace an object. Raise InvalidInput if it makes no sense."""

    def remove(self, metadata: Metadata) -> None:
        """Forget an object, which may never have been put."""

    def end_list(self) -> None:
        """Forget every object that was not put since `begin_list`."""


class _WatchEvent(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


_decode_event = decoder_of(_WatchEvent)
_decode_object = decoder_of(Object)


class Watch(Generic[T]):
    """Keeps a sink equal to the API server. An `optional` resource may lack its CRD."""

    def __init__(
        self,
        client: Client,
        resource: Resource,
        into: type[T],
        sink: Sink[T],
        *,
        optional: bool = False,
        namespace: str | None = None,
        labels: str = "",
        fields: str = "",
    ) -> None:
        self.resource, self.decoded_as = resource, into
        self._client = client
        self._decode = decoder_of(into)
        self._sink = sink
        # Called for each object that is created while the watch runs, once the sink holds it.
        self.on_created: Callable[[T], None] = lambda _: None
        self._optional = optional
        self.scope = (namespace, labels, fields)
        self._version: str | None = None
        self._progress = VERSION.labels(resource.plural)
        self.fresh_until = 0.0  # On the monotonic clock.
        self._list_is_new_until = 0.0
        self.listed = False
        self.absent = False
        self.forbidden = False
        self._sightings = 0  # How often the CRD was seen while its resource was not yet served.
        self.problem: str | None = None
        self._isolation = Isolation(f"watch-{resource.plural}")
        self._unreadable: dict[ObjectName, Failure] = {}

    @property
    def fresh(self) -> bool:
        return time.monotonic() < self.fresh_until

    @property
    def unreadable(self) -> list[Failure]:
        """The objects that exist but could not be put in the sink. Any thread may call this."""
        return list(self._unreadable.values())

    def load(self) -> None:
        """List everything into the sink, once."""
        self._sink.begin_list()
        unlisted = set(self._unreadable)
        version, started = None, time.monotonic()
        try:
            for page in self._client.pages(self.resource, *self.scope):
                # Pop each item, since any one left would keep the whole page in memory while the
                # next is read.
                while page.items:
                    metadata = self._put(page.items.pop(0))
                    if unlisted:
                        unlisted.discard(self._name_of(metadata))
                version = page.metadata.resource_version
        except NotFound:
            if not self._optional:
                raise
        else:
            RELISTS.labels(self.resource.plural).inc()
        self._sink.end_list()
        for name in unlisted:
            del self._unreadable[name]
        self._version, self.absent, self.listed = version, version is None, True
        self._list_is_new_until = started + _NEW_LIST
        self._heard()

    def run(self, stop: Event) -> None:
        # After a crash the sink may hold half an event, so a new run starts with a new list.
        self._version, failures = None, 0
        try:
            while not stop.is_set():
                try:
                    self._step(stop)
                    failures = 0
                except ApiError as error:
                    self._failed(error)
                    stop.wait(random.uniform(0.5, 1) * min(_MAX_BACKOFF, 0.1 * 2**failures))
                    failures = min(failures + 1, 10)
        finally:
            self.fresh_until = 0.0

    def feed(self, line: bytes) -> None:
        """Apply one line of a watch stream."""
        try:
            event = _decode_event(line)
        except msgspec.DecodeError:
            raise Gone("the watch sent something that is not an event") from None
        if event.type in ("ADDED", "MODIFIED"):
            metadata = self._put(event.object, is_new=event.type == "ADDED")
        elif event.type == "ERROR":
            raise refusal(event.object)
        else:
            metadata = _decode_object(event.object).metadata
            if event.type == "DELETED":
                self._sink.remove(metadata)
                self._unreadable.pop(self._name_of(metadata), None)
        self._version = metadata.resource_version

    def has_reached(self, version: int) -> bool:
        """Whether the sink holds every change up to a resource version of this resource."""
        own = self._version or ""
        return own.isdecimal() and int(own) >= version

    def _step(self, stop: Event) -> None:
        if self._version is None:
            self.load()
        if self.absent:
            self._await_definition(stop)
            return
        namespace, labels, fields = self.scope
        is_working = self.fresh and self.problem is None
        query: Query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": STREAM_SECONDS if is_working else _TRIAL_SECONDS,
            "labelSelector": labels,
            "fieldSelector": fields,
        }
        opened = time.monotonic()
        for lines in self._client.lines(self.resource.path(namespace), query, STALE_AFTER):
            if stop.is_set():
                return
            for line in lines:
                self.feed(line)
            if lines:  # Opening is not enough: a stuck server or proxy still sends headers.
                self._heard()
        if time.monotonic() - opened < _TRIAL_SECONDS / 2:
            stop.wait(0.2)  # A server that is shutting down ends every stream at once.
        else:
            self._heard()

    def _await_definition(self, stop: Event) -> None:
        """Return when it is time to list again: at once if one of Ballast's own CRDs appears."""
        group = self.resource.api_version.partition("/")[0]
        query: Query = {
            "watch": "true",
            "fieldSelector": f"metadata.name={self.resource.plural}.{group}",
            "timeoutSeconds": STREAM_SECONDS,
        }
        pause = _ABSENT_RETRY
        if group == BALLAST_GROUP:
            with suppress(Forbidden):
                is_defined = any(self._client.lines(DEFINITIONS.path(), query, STALE_AFTER))
                # The resource is served a moment after its CRD appears. If it never is, the pauses
                # grow.
                self._sightings = min(self._sightings + 1, 10) if is_defined else 0
                pause = min(0.01 * 2**self._sightings, _ABSENT_RETRY)
        stop.wait(pause)

    def _put(self, raw: msgspec.Raw, *, is_new: bool = False) -> Metadata:
        try:
            item = self._decode(raw)
            self._sink.put(item)
        except Exception as error:
            metadata = _decode_object(raw).metadata
            self._sink.remove(metadata)
            UNREADABLE.labels(self.resource.plural).inc()
            failure = failure_of(self._name_of(metadata), error)
            self._unreadable[failure.about] = failure
            self._isolation.note(failure)
            return metadata
        if is_new:
            self.on_created(item)
        if self._unreadable:
            self._unreadable.pop(self._name_of(item.metadata), None)
        return item.metadata

    def _name_of(self, metadata: Metadata) -> ObjectName:
        return ObjectName(self.resource.kind, metadata.namespace, metadata.name)

    def _heard(self) -> None:
        self.fresh_until = time.monotonic() + STALE_AFTER
        self.problem, self.forbidden = None, False
        if self._version and self._version.isdecimal():
            self._progress.set(int(self._version))

    def _failed(self, error: ApiError) -> None:
        usable_until = self._list_is_new_until if isinstance(error, Throttled | Gone) else 0.0
        if isinstance(error, Gone) and self.resource.api_version.startswith(BALLAST_GROUP):
            # An upgrade that changes a CRD expires its watches, and the new list takes a moment.
            usable_until = max(usable_until, min(self.fresh_until, time.monotonic() + _NEW_LIST))
        self.fresh_until = usable_until
        self.forbidden = isinstance(error, Forbidden)
        ERRORS.labels(self.resource.plural).inc()
        if isinstance(error, Gone | NotFound) or "Too large resource version" in str(error):
            self._version = None
        if str(error) != self.problem and not isinstance(error, Gone):
            log.warning("cannot watch %s: %s", self.resource.plural, error)
        self.problem = str(error)
