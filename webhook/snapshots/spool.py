"""Holds a file's decompressed text in a temporary file, so that it is never all in memory."""

import gzip
import os
import sys
import zlib
from contextlib import nullcontext
from io import BufferedReader
from pathlib import Path
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import IO, cast

from webhook.api.errors import InvalidInput
from webhook.api.files import STDIN, source_name
from webhook.snapshots.layout import MAX_BYTES

GZIP = b"\x1f\x8b"
_IN_MEMORY = 32 << 20


class Spool:
    """Several threads may call `append` and `read`. Only one may use `file` directly."""

    def __init__(self) -> None:
        self.file: IO[bytes] = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._lock = Lock()

    def __del__(self) -> None:
        self.file.close()

    def append(self, text: bytes) -> tuple[int, int]:
        """Returns the text's position and size, which `read` takes."""
        with self._lock:
            return self.file.seek(0, os.SEEK_END), self.file.write(text)

    def read(self, start: int = 0, size: int = -1) -> bytes:
        with self._lock:
            self.file.seek(start)
            return self.file.read(size)


def spooled(path: Path, max_bytes: int = MAX_BYTES) -> tuple[Spool, int]:
    """The file's text and its size. Text that is longer than `max_bytes` is refused."""
    source, spool = source_name(path), Spool()
    too_large = InvalidInput(
        f"{source} is past the limit for a snapshot, which is {MAX_BYTES >> 30} GiB uncompressed"
    )
    try:
        stdin = nullcontext(cast(BufferedReader, sys.stdin.buffer))
        with stdin if str(path) == STDIN else path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > max_bytes:
                raise too_large
            text = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
            while chunk := text.read(1 << 20):
                if spool.file.tell() + len(chunk) > max_bytes:
                    raise too_large
                spool.file.write(chunk)
    except EOFError:
        raise truncated_error(source) from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InvalidInput(f"{source} is damaged ({error}); save or copy it again") from None
    except OSError as error:
        raise InvalidInput(f"cannot read {source}: {error.strerror}") from None
    return spool, spool.file.tell()


def truncated_error(source: str) -> InvalidInput:
    return InvalidInput(f"{source} is truncated; save or copy it again")
