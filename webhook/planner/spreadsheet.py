"""CSV as spreadsheets save it: any delimiter, title and blank rows, and local number formats."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from webhook.api.errors import InvalidInput

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50

_SPACING = re.compile(r"[\s'\u2019]|^(?:US)?\$|USD|\$$")
_WITH_POINT = re.compile(r"-?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][+-]?\d{1,2})?", re.A)
_WITH_COMMA = re.compile(r"-?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d{1,2})?", re.A)


class Row(NamedTuple):
    line: int
    # The key is the column's name, or its heading if the column is not a known one.
    cells: dict[str, str]


def read_rows(
    text: str, source: str, columns: Sequence[str], required: Sequence[str]
) -> Iterator[Row]:
    """The rows below the first line that names the required columns."""
    lines = text.split("\n")
    start, delimiter, header = _find_header(lines, source, columns, required)
    for name in columns:
        if header.count(name) > 1:
            raise InvalidInput(f"{source}, line {start + 1}: the column {name} appears twice")
    body = io.StringIO("\n".join(lines[start + 1 :]))
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            line, cells = start + 1 + reader.line_num, [_cell(cell) for cell in row]
            if not any(cells) or cells[0].startswith("#") or _names(cells, columns) == header:
                continue
            if any(cells[len(header) :]):
                raise InvalidInput(
                    f"{source}, line {line}: more cells than the header has columns; "
                    f"put quotes around values that contain {delimiter!r}"
                )
            yield Row(line, dict(zip(header, cells, strict=False)))
    except csv.Error as error:
        raise InvalidInput(f"{source}, line {start + 1 + reader.line_num}: {error}") from None


def _find_header(
    lines: Sequence[str], source: str, columns: Sequence[str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    missing = list(required)
    for at, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            header = _names(map(_cell, cells), columns)
            absent = [name for name in required if name not in header]
            if not absent:
                return at, delimiter, header
            missing = min(missing, absent, key=len)
    raise InvalidInput(f"{source} has no header row with the columns {', '.join(missing)}")


def _cell(text: str) -> str:
    """A cell's text without padding, or the marks that make a spreadsheet treat it as text."""
    text = unicodedata.normalize("NFKC", text).replace("\u200b", "").strip()
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text.strip("'")


def _names(headings: Iterable[str], columns: Sequence[str]) -> list[str]:
    """The column that each heading stands for. `Max Pods` and `maxPods` are both `max_pods`."""
    known = {name.replace("_", ""): name for name in columns}
    return [known.get(re.sub(r"[^a-z0-9]", "", each.lower()), each) for each in headings]


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that some number proves to be in use. `1,024` alone proves neither."""
    marks: set[str] = set()
    for cell in cells:
        readings = _readings(cell)
        if len(readings) == 1:
            marks.update(readings)
    return marks


def parse_number(cell: str, marks: set[str], *, whole: bool) -> Decimal:
    """Read a number with either decimal mark.

    A cell such as `1,024` has two readings. The choice is made by `marks`, which the file's other
    numbers use, or else by whether the number must be `whole`.
    """
    readings = _readings(cell)
    if not readings:
        raise InvalidInput(f"{cell[:40]!r} is not a number")
    if len(set(readings.values())) == 1:
        return next(iter(readings.values()))
    if len(marks) == 1:
        return readings[next(iter(marks))]
    integers = [value for value in readings.values() if value == int(value)]
    if whole and len(integers) == 1:
        return integers[0]
    if "," not in cell and not marks:
        return readings["."]
    raise InvalidInput(
        f"{cell!r} could be {readings['.']} or {readings[',']}; use one decimal mark throughout, "
        "and no thousands separators"
    )


def _readings(cell: str) -> dict[str, Decimal]:
    text = _SPACING.sub("", cell)
    readings = {}
    if len(text) <= 40 and re.match(r"-?[.,]?\d", text):
        if _WITH_POINT.fullmatch(text):
            readings["."] = Decimal(text.replace(",", ""))
        if _WITH_COMMA.fullmatch(text):
            readings[","] = Decimal(text.replace(".", "").replace(",", "."))
    return readings
