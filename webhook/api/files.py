"""Text files as people save them: with a byte-order mark, in UTF-16, with any line ending."""

import os
import sys
from math import inf
from pathlib import Path

import charset_normalizer

from webhook.api.errors import InvalidInput

STDIN = "-"

# `kubectl get pods -A -o json` takes about 20 KiB a pod, so this holds some 3,000 of them.
# Larger clusters are read through the API, which decodes only the fields that matter.
MAX_BYTES = 64 << 20

# These are the encodings that editors, spreadsheets and shells save. Every name and number that
# Ballast reads is ASCII, so a file in some other code page loses only its comments.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "latin_1"]


def source_name(path: str | Path) -> str:
    """What messages call this file. A name that the locale cannot spell is read as UTF-8."""
    return "standard input" if str(path) == STDIN else os.fsencode(path).decode(errors="replace")


def read_text(path: str | Path, limit: int = MAX_BYTES) -> str:
    """Read a file, or standard input for `-`, as text with Unix line endings."""
    source = source_name(path)
    try:
        if str(path) == STDIN:
            data = sys.stdin.buffer.read(limit + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(limit + 1)
    except OSError as error:
        raise InvalidInput(f"cannot read {source}: {error.strerror}") from None
    if len(data) > limit:
        raise InvalidInput(f"{source} is larger than the limit of {limit >> 20} MiB")
    return decode_text(data, source)


def decode_text(data: bytes, source: str) -> str:
    decoded = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=inf).best()
    if decoded is None or "\0" in (text := str(decoded)):
        raise InvalidInput(f"{source} is not a text file; save it as plain text in UTF-8")
    # Files that were joined with `cat` have byte-order marks in the middle, and DOS tools end a
    # file with Ctrl-Z.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
