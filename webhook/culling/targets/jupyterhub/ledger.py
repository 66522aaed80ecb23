"""Stores the annotations that a hub's servers would have if they were Kubernetes objects.

The hub has no place for them that the culler's scopes can write, and its servers need not be pods.
Losing them is safe: each server is then warned again, and so is stopped later.
"""

import asyncio
import gzip
import logging
import time
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.requests import Amounts
from webhook.culling.notebook import Notebook, Ref
from webhook.culling.targets.jupyterhub.stores import BARE_KEY, ClockStore

log = logging.getLogger(__name__)

KIND = "JupyterHub"
# A server takes about 300 bytes, and compresses to a tenth of that.
_MAX_BYTES = 32 << 20
# A running culler saves at least this often, to show that its clocks are in use.
_TIDY_EVERY = 3600.0
# This is longer than a week, so that the clocks of a weekly `--once` run are kept.
_ABANDONED_AFTER = 8 * 86400.0


class LedgerEntry(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True, gc=False):
    # The server's start time, which tells this run of the server from any other.
    started: str
    annotations: dict[str, str] = {}
    gpus: Amounts = {}
    # When Ballast stopped the server, if it did.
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


class StoredLedger(NamedTuple):
    key: str
    # When the clocks were saved, according to the gzip header. 0 if the header does not say.
    written: float
    entries: Mapping[str, LedgerEntry]

    @classmethod
    def decode(cls, key: str, content: bytes) -> "StoredLedger":
        return cls(key, int.from_bytes(content[4:8], "little"), decode_ledger(content))

    def is_of_hub(self, running: Mapping[str, str]) -> bool:
        """Whether these clocks belong to the hub that has these running servers.

        The URL cannot tell, because a hub can have many. But no two hubs start a user's server in
        the same microsecond.
        """
        if self.key == BARE_KEY and all(entry.stopped_at for entry in self.entries.values()):
            # No running server shows which hub these clocks belong to, and they hold no warning
            # that could be lost.
            return True
        return any(running.get(name) == entry.started for name, entry in self.entries.items())


def decode_ledgers(contents: Mapping[str, bytes]) -> list[StoredLedger]:
    found = []
    for key, content in contents.items():
        # Anyone can put the label on a ConfigMap, so skip content that is not valid.
        with suppress(InvalidInput):
            found.append(StoredLedger.decode(key, content))
    return found


def latest_entries(ledgers: Iterable[StoredLedger]) -> dict[str, LedgerEntry]:
    """Merge the saved clocks of one hub. For each server, the entry that was saved last wins."""
    in_order = sorted(ledgers, key=lambda each: each.written)
    return {name: entry for each in in_order for name, entry in each.entries.items()}


def read_ledger(store: ClockStore) -> StoredLedger:
    content = store.load()
    try:
        return StoredLedger.decode("", content)
    except InvalidInput as error:
        raise InvalidInput(f"cannot use {store}: {error}; delete it to start afresh") from None


class Ledger:
    """The clocks of one hub's servers. Changes that come close together are saved together."""

    def __init__(self, store: ClockStore) -> None:
        self.store = store
        # This holds only what has been saved, because a warning whose save failed must not count as
        # given.
        self.entries: Mapping[str, LedgerEntry] = {}
        self._unsaved: dict[str, LedgerEntry | None] = {}
        self._next_save: asyncio.Task[None] | None = None
        self._saving = asyncio.Lock()
        self._written = self._next_tidy = 0.0

    async def load(self) -> None:
        stored = await asyncio.to_thread(read_ledger, self.store)
        self.entries, self._written, self._next_tidy = stored.entries, stored.written, 0.0

    async def tidy(self, running: Mapping[str, str], may_write: bool) -> dict[str, LedgerEntry]:
        """Adopt the clocks that this hub stored under earlier URLs, and delete abandoned clocks.

        `running` gives each running server's start time. Returns the entries that were adopted.
        """
        if (now := time.time()) < self._next_tidy:
            return {}
        others = decode_ledgers(await asyncio.to_thread(self.store.others))
        earlier = [each for each in others if each.is_of_hub(running)]
        async with self._saving:
            own = StoredLedger("", self._written, self.entries)
            self.entries = latest_entries([*earlier, own])
        if may_write:
            await self.put({})
            for each in others:
                if each in earlier or 0 < each.written < now - _ABANDONED_AFTER:
                    await asyncio.to_thread(self.store.discard, each.key)
        self._written, self._next_tidy = now, now + _TIDY_EVERY
        return latest_entries(earlier)

    def put(self, changes: Mapping[str, LedgerEntry | None]) -> asyncio.Future[None]:
        """Queue changes to be saved.

        None removes an entry. Await the result to wait for the save.
        """
        self._unsaved.update(changes)
        self._next_save = self._next_save or asyncio.create_task(self._save())
        return asyncio.shield(self._next_save)

    async def _save(self) -> None:
        # Each save costs more with more servers, so wait longer to collect changes: 2 s for 5,000
        # servers.
        await asyncio.sleep(max(len(self.entries), len(self._unsaved)) / 2500)
        async with self._saving:
            merged = {**self.entries, **self._unsaved}
            self._unsaved, self._next_save = {}, None
            entries = {name: entry for name, entry in merged.items() if entry}
            content = gzip.compress(msgspec.json.encode(entries), 6, mtime=int(time.time()))
            await asyncio.to_thread(self.store.save, content)
            self.entries = entries
