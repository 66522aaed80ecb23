"""Picks one context out of kubeconfig files, by kubectl's rules.

The client library's own merge takes the current context from the last file, where kubectl takes it
from the first. Its errors also quote whole entries, with their tokens.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec

from webhook.api.documents import parse_documents
from webhook.api.errors import InvalidInput
from webhook.api.files import read_text


class _Context(msgspec.Struct):
    cluster: str = ""
    user: str | None = None
    namespace: str | None = None


class _Entry(msgspec.Struct):
    name: str
    context: _Context | None = None
    cluster: dict[str, Any] | None = None
    user: dict[str, Any] | None = None


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    contexts: list[_Entry] | None = None
    clusters: list[_Entry] | None = None
    users: list[_Entry] | None = None


class Section(NamedTuple):
    """A cluster or a user, without its empty fields. Its paths are relative to `directory`."""

    fields: dict[str, Any]
    directory: Path


class Selection(NamedTuple):
    cluster: Section
    user: Section
    namespace: str


def select(paths: Sequence[Path], context: str | None) -> Selection:
    """Find a context's cluster and user. The first file to set a value wins."""
    files = [(path.absolute().parent, _read(path)) for path in paths]

    def find(kind: str, name: str | None) -> tuple[_Entry, Path]:
        entries = [(e, home) for home, file in files for e in getattr(file, f"{kind}s") or ()]
        if found := next((each for each in entries if each[0].name == name), None):
            return found
        wanted = f"no {kind} called {name[:80]!r}" if name else f"no current {kind}"
        known = ", ".join(entry.name[:80] for entry, _ in entries[:8]) or "none"
        raise InvalidInput(f"it has {wanted}; its {kind}s: {known}")

    def section(kind: str, name: str) -> Section:
        entry, directory = find(kind, name)
        given = getattr(entry, kind) or {}
        return Section({key: value for key, value in given.items() if value}, directory)

    current = next((file.current_context for _, file in files if file.current_context), None)
    chosen = find("context", context or current)[0].context or _Context()
    cluster = section("cluster", chosen.cluster)
    if not _is_url(cluster.fields.get("server")):
        raise InvalidInput(f"the cluster {chosen.cluster[:80]!r} needs `server: https://HOST:PORT`")
    user = section("user", chosen.user) if chosen.user else Section({}, cluster.directory)
    return Selection(cluster, user, chosen.namespace or "default")


def _read(path: Path) -> _File:
    documents = parse_documents(read_text(path), path.name)
    try:
        return msgspec.convert(documents[0] if documents else {}, _File)
    except msgspec.ValidationError as error:
        raise InvalidInput(f"{path.name}: {error}".replace("`$.", "`")) from None


def _is_url(server: object) -> bool:
    try:
        url = urlsplit(server if isinstance(server, str) else "")
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
