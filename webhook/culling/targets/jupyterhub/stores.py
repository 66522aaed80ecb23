"""Where the clocks of a hub's servers outlive the culler: a ConfigMap, or else a file."""

import base64
import hashlib
import os
import tempfile
from pathlib import Path
from typing import Protocol

from yarl import URL

from webhook.api.errors import InvalidInput
from webhook.api.objects import Object
from webhook.kube.client import Client, Forbidden, NotFound
from webhook.kube.resources import NAMESPACES, Resource

CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps", True)
# How `ballast notebooks` and the dashboard find the ConfigMap, in whichever namespace it is.
LABEL = "kubeballast.io/notebook-clocks"
# The first hub to use a ConfigMap has these two keys. Each further hub has one with its digest.
_KEY, _FIRST_HUB = "clocks.json.gz", "hub"


class ClockStore(Protocol):
    def load(self) -> bytes:
        """Empty if nothing has been saved."""

    def save(self, content: bytes) -> None: ...


class ClocksObject(Object):
    binary_data: dict[str, bytes] | None = None

    @property
    def contents(self) -> list[bytes]:
        """The clocks of each hub."""
        return [data for key, data in (self.binary_data or {}).items() if key.endswith(_KEY)]


class ConfigMapStore:
    def __init__(self, client: Client, namespace: str, name: str, hub: URL) -> None:
        self._client, self._namespace, self._name = client, namespace, name
        self._hub = _digest(hub)
        self._key = _KEY

    def __str__(self) -> str:
        return f"the ConfigMap {self._namespace}/{self._name}"

    def load(self) -> bytes:
        try:
            self._client.get(NAMESPACES, self._namespace, into=Object)
        except NotFound:  # Ballast is not installed: someone is trying it from a laptop.
            self._namespace = self._client.namespace
        except Forbidden:
            pass
        try:
            found = self._client.get(CONFIG_MAPS, self._name, self._namespace, into=ClocksObject)
            data = found.binary_data or {}
        except NotFound:
            data = {}
        except Forbidden as error:
            raise _forbidden(error) from None
        is_first = data.get(_FIRST_HUB, self._hub.encode()) == self._hub.encode()
        self._key = _KEY if is_first else f"{self._hub}.{_KEY}"
        return data.get(self._key, b"")

    def save(self, content: bytes) -> None:
        metadata = {"namespace": self._namespace, "name": self._name, "labels": {LABEL: "true"}}
        data, manager = {self._key: content}, f"ballast-{self._hub}"
        if self._key == _KEY:
            data[_FIRST_HUB] = self._hub.encode()
        encoded = {key: base64.b64encode(value).decode() for key, value in data.items()}
        try:
            # Unlike a POST, an apply can be allowed for one name alone. It leaves the keys that
            # another manager has set.
            body = {"metadata": metadata, "binaryData": encoded}
            self._client.apply(CONFIG_MAPS, body, manager=manager)
        except Forbidden as error:
            raise _forbidden(error) from None


def _digest(hub: URL) -> str:
    return hashlib.sha256(str(hub).encode()).hexdigest()[:12]


def _forbidden(error: Forbidden) -> InvalidInput:
    return InvalidInput(f"cannot keep the hub's clocks: {error}, or pass --state-file")


class FileStore:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def for_hub(cls, hub: URL) -> "FileStore":
        home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")  # noqa: PTH111
        return cls(Path(home, "ballast", f"jupyterhub-{_digest(hub)}.json.gz"))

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

    def _failure(self, error: OSError) -> InvalidInput:
        return InvalidInput(
            f"cannot keep the hub's clocks in {self}: {error.strerror}; pass --state-file"
        )
