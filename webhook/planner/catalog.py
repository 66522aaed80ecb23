"""Instance types and their prices, and the CSV that lists them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from webhook.api.errors import InvalidInput
from webhook.api.files import read_text, source_name
from webhook.api.names import some_of
from webhook.planner.spreadsheet import Row, decimal_marks, parse_number, read_rows

EXAMPLE = Path(__file__).with_name("example-catalog.csv")

# The groups are the family, the category, the generation and the size.
EC2_NAME = re.compile(r"(([a-z]+)-?(\d+)[\w-]*)\.([\w-]+)")

PRICE = "on_demand_usd_per_hour"
SPOT_PRICE = "spot_usd_per_hour"
COLUMNS = (
    "instance_type",
    "region",
    PRICE,
    "vcpu",
    "memory_mib",
    "arch",
    "gpu_count",
    "gpu_manufacturer",
    "gpu_model",
    "max_pods",
    "burstable",
    "bare_metal",
    "current_generation",
    SPOT_PRICE,
    "max_volumes",
)
_REQUIRED = ("instance_type", PRICE, "vcpu", "memory_mib")

KUBELET_MAX_PODS = 110

# All of EC2 in every region is about 30,000 rows of 70 bytes.
_MAX_BYTES = 8 << 20
# These limits are far above any real machine, and low enough that sums of amounts fit in 64 bits.
_LARGEST = {
    PRICE: 10**6,
    SPOT_PRICE: 10**6,
    "vcpu": 10**5,
    "memory_mib": 2**28,
    "gpu_count": 10**4,
    "max_pods": 10**5,
    "max_volumes": 10**5,
}
# This and the largest price keep all prices within a range that the solver can tell apart.
_SMALLEST_PRICE = Decimal("0.000001")

_BLANK = {"", "-", "--", "\u2013", "\u2014", "?", "n/a", "na", "#n/a", "nan", "null", "none", "tbd"}
_TRUE = {"1", "true", "yes", "y", "t", "x", "wahr", "vrai", "verdadero", "ja"}
_FALSE = {"0", "false", "no", "n", "f", "falsch", "faux", "falso", "nein"}
_TOTALS = {"total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "average"}
_ARCHITECTURES = {"x86_64": "amd64", "x86-64": "amd64", "x64": "amd64", "aarch64": "arm64"}
_KNOWN_ARCHITECTURES = {"amd64", "arm64", "arm", "ppc64le", "s390x", "riscv64"}
_GRAVITON = re.compile(r"([a-z]+\d+g[a-z]*(-flex)?|a1)\.")
_GPU_RESOURCES = {"amd": "amd.com/gpu", "habana": "habana.ai/gaudi", "intel": "gpu.intel.com/i915"}


class InstanceType(NamedTuple):
    name: str
    region: str
    price: float  # US dollars an hour.
    millicores: int
    memory_mib: int
    arch: str = "amd64"  # As the kubernetes.io/arch label has it.
    gpus: int = 0
    gpu_manufacturer: str = ""
    gpu_model: str = ""
    max_pods: int = KUBELET_MAX_PODS
    burstable: bool = False
    bare_metal: bool = False
    current_generation: bool = True
    spot_price: float = 0.0  # Zero if the catalogue has no spot price.
    max_volumes: int | None = None  # How many volumes pods can attach. The root volume is extra.

    def price_of(self, spot: bool) -> float:
        return (spot and self.spot_price) or self.price

    @property
    def gpu_resource(self) -> str:
        return _GPU_RESOURCES.get(self.gpu_manufacturer.lower(), "nvidia.com/gpu")


class Catalog(NamedTuple):
    types: list[InstanceType]
    # These types are left out, because a type with no price would win every plan.
    unpriced: list[str]
    unknown_columns: Sequence[str] = ()
    gaps: Sequence[str] = ()  # One warning for each column in which only some cells are empty.

    @property
    def warnings(self) -> list[str]:
        warnings = list(self.gaps)
        if self.unpriced:
            warnings.append(f"left out for lack of a price: {some_of(self.unpriced)}")
        if odd := sorted({each.arch[:40] for each in self.types} - _KNOWN_ARCHITECTURES):
            warnings.append(f"no node has the architecture {some_of(odd)}; write x86_64 or arm64")
        if self.unknown_columns:
            # Without this warning, a column headed `architecture` in place of `arch` would silently
            # make every type x86.
            warnings.append(
                f"ignored in the catalogue: {some_of(list(self.unknown_columns))}; "
                f"the known columns are those of `ballast catalog --example`, {SPOT_PRICE} "
                "and max_volumes"
            )
        return warnings


def architecture(names: Iterable[str], instance: str = "") -> str:
    """Kubernetes' name for the best of the architectures that a type supports.

    If `names` is empty, the type is arm64 only if it has the name of one of EC2's Graviton types.
    """
    known = [_ARCHITECTURES.get(name, name) for each in names if (name := each.strip().lower())]
    if not known:
        return "arm64" if _GRAVITON.match(instance.lower()) else "amd64"
    return "amd64" if "amd64" in known else known[-1]


def eni_max_pods(interfaces: int, addresses_each: int) -> int:
    """How many pods the VPC CNI can run on a node.

    Each interface keeps one address for itself. Two pods on every node use the host's network, and
    so need no address.
    """
    return interfaces * (addresses_each - 1) + 2


def read_catalog(path: str | Path) -> Catalog:
    source = source_name(path)
    rows = list(read_rows(read_text(path, _MAX_BYTES), source, COLUMNS, _REQUIRED))
    marks = decimal_marks(row.cells.get(name, "") for row in rows for name in _LARGEST)
    types: dict[tuple[str, str], InstanceType] = {}
    unpriced, priced = [], []
    for row in rows:
        if _is_remark(row):
            continue
        try:
            found = _Cells(row, marks).instance_type()
        except InvalidInput as error:
            raise InvalidInput(f"{source}, line {row.line}: {error}") from None
        if found is None:
            unpriced.append(row.cells["instance_type"])
            continue
        priced.append(_Cells(row, marks))
        if types.setdefault((found.name.lower(), found.region), found)[1:] != found[1:]:
            raise InvalidInput(
                f"{source}, line {row.line}: {found.name} is listed twice with different values"
            )
    if not types:
        raise InvalidInput(f"{source} lists no instance type with a price in {PRICE}")
    for each in _left_empty(priced, "arch")[:1]:
        raise InvalidInput(
            f"{source}, line {each.row.line}: the arch of {each.text('instance_type')} is empty, "
            "while other types have one; write x86_64 or arm64"
        )
    unknown = {
        name[:40]: None for row in rows for name in row.cells if name and name not in COLUMNS
    }
    return Catalog(list(types.values()), unpriced, tuple(unknown), tuple(_gaps(priced)))


def _left_empty(rows: "Sequence[_Cells]", column: str) -> "list[_Cells]":
    """The rows with nothing in a column that other rows fill."""
    empty = [each for each in rows if not each.text(column)]
    return empty if len(empty) < len(rows) else []


def _gaps(rows: "Sequence[_Cells]") -> Iterator[str]:
    """A warning for each column with empty cells whose default could make a type look too good."""
    defaults = {"max_pods": str(KUBELET_MAX_PODS)}
    # If no row says "no", an empty cell probably means no, and needs no warning.
    if any(each.text("burstable").lower() in _FALSE for each in rows):
        defaults["burstable"] = "0"
    for column, default in defaults.items():
        if names := [each.text("instance_type") for each in _left_empty(rows, column)]:
            yield f"{column} is empty, and taken as {default}, for {some_of(names)}"


def _is_remark(row: Row) -> bool:
    """Whether a row holds prose, units or totals. A row of totals would pass for a huge machine."""
    name, filled = row.cells.get("instance_type", ""), list(filter(None, row.cells.values()))
    if len(filled) == 1:
        return " " in filled[0] or filled[0].startswith("```")
    if not name:
        return not any(character.isdigit() for cell in filled for character in cell)
    return name.lower().rstrip(":") in _TOTALS


def format_catalog(types: Iterable[InstanceType]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    types = sorted(types)
    width = len(COLUMNS)
    if all(each.max_volumes is None for each in types):
        width -= 1 + (not any(each.spot_price for each in types))
    writer.writerow(COLUMNS[:width])
    for each in types:
        price, spot = (
            format(Decimal(repr(n)), "f") if n else "" for n in (each.price, each.spot_price)
        )
        arch = "x86_64" if each.arch == "amd64" else each.arch
        size = (f"{each.millicores / 1000:g}", each.memory_mib, arch)
        gpu = (each.gpus, _escape_formula(each.gpu_manufacturer), _escape_formula(each.gpu_model))
        flags = map(int, (each.burstable, each.bare_metal, each.current_generation))
        row = (
            _escape_formula(each.name),
            each.region,
            price,
            *size,
            *gpu,
            each.max_pods,
            *flags,
            spot,
        )
        writer.writerow((*row, each.max_volumes)[:width])
    return text.getvalue()


def _escape_formula(text: str) -> str:
    """Escape text so that a spreadsheet will not run it as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


class _Cells(NamedTuple):
    row: Row
    marks: set[str]

    def instance_type(self) -> InstanceType | None:
        name = self.text("instance_type")
        if not name:
            raise InvalidInput("instance_type is empty")
        if not (price := self._price(PRICE)):
            return None
        vcpu, memory = self._number("vcpu"), self._number("memory_mib")
        if not vcpu or not memory:
            raise InvalidInput(f"{name} has no {'memory_mib' if vcpu else 'vcpu'}")
        max_pods, max_volumes = self._number("max_pods"), self._number("max_volumes")
        return InstanceType(
            name,
            self.text("region").lower(),
            price,
            int(vcpu * 1000),
            int(memory),
            architecture(self.text("arch").replace(",", "|").replace(";", "|").split("|"), name),
            int(self._number("gpu_count") or 0),
            self.text("gpu_manufacturer"),
            self.text("gpu_model"),
            KUBELET_MAX_PODS if max_pods is None else int(max_pods),
            self._flag("burstable", default=False),
            self._flag("bare_metal", default=False),
            self._flag("current_generation", default=True),
            self._price(SPOT_PRICE),
            None if max_volumes is None else int(max_volumes),
        )

    def _price(self, column: str) -> float:
        if (price := self._number(column)) and price < _SMALLEST_PRICE:
            raise InvalidInput(f"{column}: {price:f} is below the limit of {_SMALLEST_PRICE}")
        return float(price or 0)

    def text(self, column: str) -> str:
        text = self.row.cells.get(column, "")
        return "" if text.lower() in _BLANK else text

    def _number(self, column: str) -> Decimal | None:
        if not (text := self.text(column)):
            return None
        try:
            value = parse_number(text, self.marks, whole=column not in (PRICE, SPOT_PRICE))
        except InvalidInput as error:
            raise InvalidInput(f"{column}: {error}") from None
        if not 0 <= value <= _LARGEST[column]:
            raise InvalidInput(f"{column}: {text} is not between 0 and {_LARGEST[column]:,}")
        return value

    def _flag(self, column: str, *, default: bool) -> bool:
        text = self.text(column).lower().replace(",", ".").partition(".0")[0]
        if text and text not in _TRUE | _FALSE:
            raise InvalidInput(f"{column}: {text[:40]!r} is neither 1 nor 0")
        return text in _TRUE if text else default
