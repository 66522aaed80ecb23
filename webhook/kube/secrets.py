"""A Secret that every replica keeps, read and written as bytes."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from contextlib import suppress

from webhook.kube.client import Client, Json, NotFound
from webhook.kube.resources import SECRETS


class StoredSecret:
    """The Secret as it was when this object was made. It may not exist."""

    def __init__(self, client: Client, namespace: str, name: str) -> None:
        self._client = client
        self._found: Json = {}
        with suppress(NotFound):
            self._found = client.get(SECRETS, name, namespace)
        self.metadata: Json = self._found.get("metadata", {"name": name, "namespace": namespace})
        self.data = {key: b64decode(text) for key, text in self._found.get("data", {}).items()}

    def write(self, data: Mapping[str, bytes], type_if_new: str = "Opaque") -> None:
        """Write the Secret. Raises Conflict if another replica has written first."""
        encoded = {key: b64encode(value).decode() for key, value in data.items()}
        if self._found:
            self._client.replace(SECRETS, self._found | {"data": encoded})
        else:
            body = {"metadata": self.metadata, "type": type_if_new, "data": encoded}
            self._client.create(SECRETS, body)
