"""Results go to standard output and progress to standard error, with users' text kept as text."""

import json
import sys
from collections.abc import Iterable, Sequence, Sized
from enum import StrEnum
from typing import Annotated, TypeVar

import typer

T = TypeVar("T")

_MANY = 10


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


Output = Annotated[
    Format, typer.Option("--output", "-o", case_sensitive=False, help="The output format.")
]


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def tracked(things: Iterable[T], title: str) -> Iterable[T]:
    """The same things, with a progress bar if they are many and standard error is a terminal."""
    if not sys.stderr.isatty() or (isinstance(things, Sized) and len(things) < _MANY):
        return things
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    return track(things, escape(title), console=Console(stderr=True), transient=True)


def print_data(data: object, format_: str) -> None:
    """Print dicts, dataclasses or msgspec structs as JSON or YAML.

    Both have escapes of their own, so the output is ASCII, and means the same in every locale.
    """
    import msgspec
    import yaml

    plain = msgspec.json.decode(msgspec.json.encode(data))
    if format_ == Format.YAML:
        yaml.dump(plain, sys.stdout, yaml.CSafeDumper, sort_keys=False)
    else:
        print(json.dumps(plain, indent=2))


def print_file(text: str) -> None:
    """Print what is meant to be saved, such as CSV, in UTF-8 whatever the locale."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns with no borders, as kubectl does, so that awk and grep work."""
    cells = [[name.upper() for name in header], *([_printable(c) for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("   ".join(map(str.ljust, row, widths)).rstrip())


def print_skipped(failures: Iterable[object]) -> None:
    """Name, below a table, each object that the answer leaves out."""
    for failure in failures:
        print(f"Skipped {_printable(failure)}")


def _printable(cell: object) -> str:
    text = str(cell)
    return text if text.isprintable() else repr(text)[1:-1]
