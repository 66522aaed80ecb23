"""The annotations that a hub's servers would have, if they were Kubernetes objects.

The hub has nowhere to keep them that a culler's scopes reach, and its servers need not be pods.
Losing them is safe: each server is warned again, and so stops later.
"""

import asyncio
import gzip
import logging
import zlib
from collections.abc import Mapping

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.requests import Amounts
from webhook.culling.notebook import Notebook, Ref
from webhook.culling.targets.jupyterhub.stores import ClockStore

log = logging.getLogger(__name__)

KIND = "JupyterHub"
# A server takes about 300 bytes, and compresses to a tenth of that.
_MAX_BYTES = 32 << 20


class LedgerEntry(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True, gc=False):
    # Tells this run of the server from any other.
    started: str
    annotations: dict[str, str] = {}
    gpus: Amounts = {}
    # Set if Ballast stopped it.
    stopped_at: float | None = None

    def as_notebook(self, name: str) -> Notebook:
        stopped = self.stopped_at is not None
        ref = Ref("", name, KIND)
        return Notebook(ref, self.started, "", self.annotations, self.gpus, stopped=stopped)


def decode_ledger(content: bytes) -> dict[str, LedgerEntry]:
    if not content:
        return {}
    try:
        text = zlib.decompressobj(wbits=31).decompress(content, _MAX_BYTES)
        records = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (zlib.error, ValueError, RecursionError):
        raise InvalidInput("it does not hold a hub's clocks") from None
    entries = {}
    for name, record in records.items():
        try:
            entries[name] = msgspec.json.decode(record, type=LedgerEntry)
        except ValueError as error:
            log.warning("skipping the clocks of %r: %s", name[:200], error)
    return entries


def read_ledger(store: ClockStore) -> dict[str, LedgerEntry]:
    content = store.load()
    try:
        return decode_ledger(content)
    except InvalidInput as error:
        raise InvalidInput(f"cannot use {store}: {error}; delete it to start afresh") from None


class Ledger:
    """Changes that come close together are saved together."""

    def __init__(self, store: ClockStore) -> None:
        self.store = store
        # Only what has been saved. A warning that failed to be must not count as given.
        self.entries: Mapping[str, LedgerEntry] = {}
        self._unsaved: dict[str, LedgerEntry | None] = {}
        self._next_save: asyncio.Task[None] | None = None
        self._saving = asyncio.Lock()

    async def load(self) -> None:
        self.entries = await asyncio.to_thread(read_ledger, self.store)

    def put(self, changes: Mapping[str, LedgerEntry | None]) -> asyncio.Future[None]:
        """None removes an entry. Await the result to know that they are saved."""
        self._unsaved.update(changes)
        self._next_save = self._next_save or asyncio.create_task(self._save())
        return asyncio.shield(self._next_save)

    async def _save(self) -> None:
        # The larger the ledger, the more each save costs: 5,000 servers wait for 2 s.
        await asyncio.sleep(max(len(self.entries), len(self._unsaved)) / 2500)
        async with self._saving:
            merged = {**self.entries, **self._unsaved}
            self._unsaved, self._next_save = {}, None
            entries = {name: entry for name, entry in merged.items() if entry}
            content = gzip.compress(msgspec.json.encode(entries), compresslevel=6)
            await asyncio.to_thread(self.store.save, content)
            self.entries = entries
