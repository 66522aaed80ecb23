"""Text files as people save them: with a byte-order mark, in UTF-16, with any line ending."""

import codecs
import sys
from pathlib import Path

from webhook.api.errors import InvalidInput

STDIN = "-"

# `kubectl get pods -A -o json` takes about 20 KiB a pod, so this holds some 3,000 of them.
# Larger clusters are read through the API, which decodes only the fields that matter.
MAX_BYTES = 64 << 20

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def source_name(path: str | Path) -> str:
    """What messages call this file."""
    return "standard input" if str(path) == STDIN else str(path)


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
    text = _decode(data)
    if "\0" in text:
        raise InvalidInput(f"{source} is not a text file; save it as plain text in UTF-8")
    # Files joined with `cat` carry their marks into the middle, and DOS tools end with Ctrl-Z.
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _decode(data: bytes) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8")
    if encoding == "utf-8" and data[:2].count(0) == 1:
        encoding = "utf-16-le" if data[0] else "utf-16-be"
    try:
        return data.decode(encoding)
    except UnicodeDecodeError:
        # Every name and number that Ballast reads is ASCII, so a wrong guess only garbles comments.
        return data.decode("cp1252", errors="replace")
