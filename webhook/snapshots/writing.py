"""Writes a snapshot. The same cluster at the same moment always gives the same bytes."""

import gzip
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from webhook.api.errors import InvalidInput
from webhook.api.files import STDIN
from webhook.kube.saved import ListScope, SavedCluster
from webhook.snapshots import layout
from webhook.snapshots.spool import GZIP


def require_replaceable(path: Path) -> None:
    """Refuse to overwrite a file that is no snapshot. `ballast snapshot web.yaml` is a mistake."""
    with suppress(OSError, EOFError):
        if str(path) != STDIN and path.is_file():
            with path.open("rb") as file:
                text = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
                start = text.read(100)
            if start and f'"{layout.KIND}"'.encode() not in start:
                raise InvalidInput(f"{path} exists and is no snapshot; delete it, or name another")


def write_snapshot(saved: SavedCluster, path: Path) -> None:
    """Compress the file if its name ends in .gz. An earlier file stays until this one is whole."""
    if str(path) == STDIN:
        _write(saved, sys.stdout.buffer, is_compressed=False)
        return
    try:
        is_stream, target = path.exists() and not path.is_file(), Path(os.path.realpath(path))
        draft = path if is_stream else target.with_name(f".{target.name}.{os.getpid()}")
        try:
            with draft.open("wb") as file:
                _write(saved, file, is_compressed=path.suffix.lower() == ".gz")
            if not is_stream:
                draft.replace(target)
        finally:
            if not is_stream:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from None


def _write(saved: SavedCluster, file: IO[bytes], *, is_compressed: bool) -> None:
    out = gzip.GzipFile("", "wb", 6, file, mtime=0) if is_compressed else file
    size = 0
    for chunk in _text(saved):
        if (size := size + len(chunk)) > layout.MAX_BYTES:
            raise InvalidInput(f"the snapshot is past the limit of {layout.MAX_BYTES >> 30} GiB")
        out.write(chunk)
    if is_compressed:
        out.close()


def _text(saved: SavedCluster) -> Iterator[bytes]:
    encode = msgspec.json.encode
    yield b'{"kind":%b,"format":%d,\n' % (encode(layout.KIND), layout.FORMAT)
    yield b'"origin":%b,\n"items":[' % msgspec.json.format(encode(saved.origin), indent=1)
    for index, (name, each) in enumerate(saved.lists.items()):
        head: dict[str, object] = {"apiVersion": each.api_version, "kind": f"{name.kind}List"}
        head |= {"scope": name.scope} if name.scope != ListScope() else {}
        head |= {"refused": each.refused} if each.refused else {}
        head |= {} if each.is_served else {"served": False}
        yield b'%b\n%b,"items":[' % (b"," * bool(index), encode(head)[:-1])
        for number, page in enumerate(filter(None, each.pages())):
            yield b"%b\n%b" % (b"," * bool(number), b",\n".join(map(bytes, page)))
        yield b"\n]}"
    yield b"\n]}\n"
