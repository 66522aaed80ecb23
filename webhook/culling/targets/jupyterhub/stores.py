"""The places where the clocks of a hub's servers are saved: a ConfigMap or a file."""

import base64
import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from yarl import URL

from webhook.api.errors import InvalidInput
from webhook.api.objects import Object
from webhook.kube.client import Client, Forbidden, NotFound
from webhook.kube.resources import CONFIG_MAPS, NAMESPACES

# `ballast notebooks` and the dashboard find the ConfigMap by this label, in any namespace.
LABEL = "kubeballast.io/notebook-clocks"
# Each hub's key is a digest of its URL, followed by this suffix. A key that is only the suffix
# holds clocks that were stored without the hub's URL.
BARE_KEY = "clocks.json.gz"
_FILE = "jupyterhub-{}.json.gz"


class ClockStore(Protocol):
    def load(self) -> bytes:
        """The saved content, which is empty if nothing has been saved."""

    def save(self, content: bytes) -> None: ...

    def others(self) -> dict[str, bytes]:
        """The content that is saved here for other URLs, by key."""

    def discard(self, key: str) -> None:
        """Remove one of `others`."""


class ClocksObject(Object):
    binary_data: dict[str, bytes] | None = None

    @property
    def contents(self) -> dict[str, bytes]:
        """The clocks of each hub, by key."""
        return {
            key: data for key, data in (self.binary_data or {}).items() if key.endswith(BARE_KEY)
        }


class ConfigMapStore:
    def __init__(self, client: Client, namespace: str, name: str, hub: URL) -> None:
        self._client, self._namespace, self._name = client, namespace, name
        self._key, self._manager = key_for(hub), f"ballast-{_digest(hub)}"

    def __str__(self) -> str:
        return f"the ConfigMap {self._namespace}/{self._name}"

    def load(self) -> bytes:
        return self._read().get(self._key, b"")

    def save(self, content: bytes) -> None:
        metadata = {"namespace": self._namespace, "name": self._name, "labels": {LABEL: "true"}}
        body = {"metadata": metadata, "binaryData": {self._key: base64.b64encode(content).decode()}}
        try:
            # RBAC can allow an apply for one name alone, which it cannot do for a POST. An apply
            # also leaves alone the keys that another manager has set.
            self._client.apply(CONFIG_MAPS, body, manager=self._manager)
        except Forbidden as error:
            raise _forbidden(error) from None

    def others(self) -> dict[str, bytes]:
        return {key: content for key, content in self._read().items() if key != self._key}

    def discard(self, key: str) -> None:
        self._client.patch(CONFIG_MAPS, self._name, {"binaryData": {key: None}}, self._namespace)

    def is_in_use(self) -> bool:
        """Whether a culler has saved clocks here that may be this hub's."""
        try:
            return bool(self._read().keys() & {self._key, BARE_KEY})
        except InvalidInput:
            return False

    def _read(self) -> dict[str, bytes]:
        try:
            self._client.get(NAMESPACES, self._namespace, into=Object)
        # Ballast's namespace does not exist, as when someone tries the culler from a laptop.
        except NotFound:
            self._namespace = self._client.namespace
        except Forbidden:
            pass
        try:
            found = self._client.get(CONFIG_MAPS, self._name, self._namespace, into=ClocksObject)
        except NotFound:
            return {}
        except Forbidden as error:
            raise _forbidden(error) from None
        return found.contents


def key_for(hub: URL) -> str:
    return f"{_digest(hub)}.{BARE_KEY}"


def _digest(hub: URL) -> str:
    return hashlib.sha256(str(hub).encode()).hexdigest()[:12]


def _forbidden(error: Forbidden) -> InvalidInput:
    return InvalidInput(f"cannot keep the hub's clocks: {error}, or pass --state-file")


class FileStore:
    def __init__(self, path: Path, has_siblings: bool = False) -> None:
        self.path, self._has_siblings = path, has_siblings

    @classmethod
    def for_hub(cls, hub: URL) -> "FileStore":
        home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        return cls(Path(home, "ballast", _FILE.format(_digest(hub))), has_siblings=True)

    def __str__(self) -> str:
        return str(self.path)

    def load(self) -> bytes:
        try:
            content = self.path.read_bytes()
        except FileNotFoundError:
            return b""
        except OSError as error:
            raise self._failure(error) from None
        if content and not content.startswith(b"\x1f\x8b"):
            raise InvalidInput(f"{self} is some other file, and is left as it is; see --state-file")
        return content

    def save(self, content: bytes) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.path.parent) as folder:
                draft = Path(folder, self.path.name)
                draft.touch(mode=0o600)
                draft.write_bytes(content)
                draft.replace(self.path)
        except OSError as error:
            raise self._failure(error) from None

    def others(self) -> dict[str, bytes]:
        found = {}
        for path in self.path.parent.glob(_FILE.format("*")) if self._has_siblings else ():
            if path != self.path:
                with suppress(OSError):
                    found[path.name] = path.read_bytes()
        return found

    def discard(self, key: str) -> None:
        try:
            self.path.with_name(key).unlink(missing_ok=True)
        except OSError as error:
            raise self._failure(error) from None

    def _failure(self, error: OSError) -> InvalidInput:
        return InvalidInput(
            f"cannot keep the hub's clocks in {self}: {error.strerror}; pass --state-file"
        )


class StoreInUse:
    """The store for a cluster that no flag named: its ConfigMap if in use, or else a file."""

    def __init__(self, config_map: ConfigMapStore, file: FileStore) -> None:
        self._config_map, self._file = config_map, file
        self._chosen: ClockStore = file

    def __str__(self) -> str:
        return str(self._chosen)

    def load(self) -> bytes:
        self._chosen = self._config_map if self._config_map.is_in_use() else self._file
        return self._chosen.load()

    def save(self, content: bytes) -> None:
        self._chosen.save(content)

    def others(self) -> dict[str, bytes]:
        return self._chosen.others()

    def discard(self, key: str) -> None:
        self._chosen.discard(key)
