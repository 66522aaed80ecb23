"""Results go to standard output and progress to standard error, with users' text kept as text."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from enum import StrEnum
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

READING = "Reading the cluster"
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


@contextmanager
def progress_bar(title: str, steps: int | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar while standard error is a terminal, and give the function that advances it.

    Bars may be nested. Print no result inside one, because the bar would be drawn over it.
    """
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    bars = _bars()
    is_outermost, task = not bars.tasks, bars.add_task(title, total=steps)
    bars.start()
    try:
        yield partial(bars.advance, task)
    finally:
        bars.remove_task(task)
        if is_outermost:
            bars.stop()


@cache
def _bars() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    console = Console(stderr=True, soft_wrap=True)
    return Progress(
        *columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4
    )


def tracked(things: Iterable[T], title: str) -> Iterator[T]:
    """The same things, with a progress bar unless they are known to be few."""
    steps = len(things) if isinstance(things, Sized) else None
    if steps is not None and steps < _MANY:
        yield from things
        return
    with progress_bar(title, steps) as advance:
        for each in things:
            yield each
            advance(1)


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
