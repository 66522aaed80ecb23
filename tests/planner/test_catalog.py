import pytest

from tests.support.planning import machine
from webhook.api.errors import InvalidInput
from webhook.planner.candidates import Filters, candidates, in_region
from webhook.planner.catalog import EXAMPLE, Catalog, InstanceType, format_catalog, read_catalog

HEADER = "instance_type,on_demand_usd_per_hour,vcpu,memory_mib,arch,burstable\n"
CLEAN = HEADER + "a.small,0.025,2,2048,i386|x86_64,1\na.huge,1.536,64,1048576,arm64,0\n"
TYPES = [
    InstanceType("a.small", "", 0.025, 2000, 2048, burstable=True),
    InstanceType("a.huge", "", 1.536, 64_000, 1 << 20, "arm64"),
]
GERMAN = CLEAN.replace(",", ";").replace("0.025", "0,025").replace("1.536", "1,536")

SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "points between thousands": GERMAN.replace("2048", "2.048").replace("1048576", "1.048.576"),
    "commas between thousands": CLEAN.replace("2048", '"2,048"').replace("1048576", '"1,048,576"'),
    "quoted decimal commas": CLEAN.replace("0.025", '"0,025"').replace("1.536", '"1,536"'),
    "a mark, tabs and CRLF": "\ufeff" + CLEAN.replace(",", "\t").replace("\n", "\r\n"),
    "title, blank and closing rows": f"Prices, July,,\n\n,,,\n{CLEAN},,,\n\nSaved on Monday\n",
    "headings in words": CLEAN.replace(HEADER, HEADER.replace("_", " ").title()),
    "headings run together": CLEAN.replace(HEADER, HEADER.title().replace("_", "")),
    "currency and booleans": CLEAN.replace("0.025", " $0.025 ").replace("64,1\n", "64,TRUE\n"),
    "units and totals": CLEAN.replace(HEADER, HEADER + ",USD,,MiB\n") + "Total,1.561,66,1050624\n",
    "a row twice": CLEAN + CLEAN,
}


@pytest.mark.parametrize("form", SAVED)
def test_a_catalogue_reads_the_same_however_it_was_saved(write, form):
    assert read_catalog(write(SAVED[form])) == Catalog(TYPES, [])


@pytest.mark.parametrize("price", ["", "0", "0.00", "N/A", "-"])
def test_a_missing_price_is_never_zero(write, price):
    catalog = read_catalog(write(CLEAN.replace("0.025", price)))
    assert catalog == Catalog(TYPES[1:], ["a.small"])


def test_a_misnamed_column_is_not_ignored_in_silence(write):
    (warning,) = read_catalog(write(CLEAN.replace("arch", "Architecture"))).warnings
    assert warning.startswith("ignored in the catalogue: Architecture;")


BAD = {
    "no header row with the columns vcpu": CLEAN.replace("vcpu", "cores"),
    "line 2: on_demand_usd_per_hour: 'cheap' is not a number": CLEAN.replace("0.025", "cheap"),
    "line 2: on_demand_usd_per_hour: -1 is not between": CLEAN.replace("0.025", "-1"),
    "'inf' is not a number": CLEAN.replace("0.025", "inf"),
    "line 2: more cells than the header": CLEAN.replace("0.025", "0,025"),
    "line 3: a.huge has no vcpu": CLEAN.replace(",64,", ",,"),
    "line 4: a.huge is listed twice": CLEAN + "a.huge,9,64,1048576,arm64,0\n",
    "'1,536' could be 1536 or 1.536": HEADER + 'a.huge,"1,536",64,1048576,arm64,0\n',
    "line 3: unexpected end of data": HEADER + '"a.small,1,1,1\nb,1,1,1',
    "lists no instance type with a price": HEADER,
}


@pytest.mark.parametrize("message", BAD)
def test_a_bad_catalogue_is_refused_with_its_line(write, message):
    with pytest.raises(InvalidInput, match=message):
        read_catalog(write(BAD[message]))


def test_what_is_written_reads_back(write):
    types = [*read_catalog(EXAMPLE).types, machine("=cmd()", 0.00001, 1)]
    text = format_catalog(types)
    assert "\n=" not in text
    assert read_catalog(write(text)).types == sorted(types)


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        (Filters(allow=["T3.*"], exclude=["*large"]), ["t3.medium", "t3.small"]),
        (Filters(allow=["t*", "c5.large"], burstable=False), ["c5.large"]),
        (Filters(allow=["t*.medium"], arch="aarch64"), ["t4g.medium"]),
    ],
)
def test_filters_choose_the_candidates(filters, names):
    chosen = candidates(read_catalog(EXAMPLE).types, [], filters, warnings=[])
    assert [each.name for each in chosen] == names


def test_with_no_candidate_left_the_cause_is_named():
    with pytest.raises(InvalidInput, match=r"a.smal is not in the catalogue \(nearest: a.small"):
        candidates(TYPES, [], Filters(allow=["a.smal"]), warnings=[])
    with pytest.raises(InvalidInput, match=r"b.new has no price"):
        candidates(TYPES, ["b.new"], Filters(allow=["b.new"]), warnings=[])
    with pytest.raises(InvalidInput, match="--arch s390x leaves no instance type"):
        candidates(TYPES, [], Filters(arch="s390x"), warnings=[])


def test_regions_are_never_mixed():
    catalog = Catalog([TYPES[0]._replace(region=name) for name in ("east", "west")], [])
    assert in_region(catalog, "west", warnings=[]) == catalog.types[1:]
    with pytest.raises(InvalidInput, match="has east, west; pick one with --region"):
        in_region(catalog, "", warnings=[])


def test_spot_prices_are_written_and_read_back(write):
    types = [machine("a", 1.0, 2, spot_price=0.125), machine("b", 2.0, 4)]
    assert read_catalog(write(format_catalog(types))).types == types


def test_an_unknown_architecture_gets_a_warning(write):
    catalog = read_catalog(write(format_catalog([machine("a", 1.0, 2, arch="Graviton")])))
    assert catalog.warnings == ["no node has the architecture graviton; write x86_64 or arm64"]


def edited(write, column, *cells):
    names = ("m6i.large", "m7g.large", "m6g.large")
    rows = [f"{name},0.1,2,8192,{cell}" for name, cell in zip(names, cells, strict=True)]
    header = f"instance_type,on_demand_usd_per_hour,vcpu,memory_mib,{column}"
    return read_catalog(write("\n".join([header, *rows]), "edited.csv"))


@pytest.mark.parametrize("cell", ["", " ", "N/A", "?"])
def test_an_empty_arch_among_filled_ones_is_an_error(write, cell):
    with pytest.raises(InvalidInput, match=r"line 4: the arch of m6g.large is empty"):
        edited(write, "arch", "x86_64", "arm64", cell)


def test_with_no_arch_at_all_a_graviton_type_is_known_by_its_name(write):
    assert [t.arch for t in edited(write, "arch", "", "", "").types] == ["amd64", "arm64", "arm64"]


@pytest.mark.parametrize(
    ("column", "cells", "warnings"),
    [
        ("max_pods", (29, 29, ""), ["max_pods is empty, and taken as 110, for m6g.large"]),
        ("burstable", (0, 1, ""), ["burstable is empty, and taken as 0, for m6g.large"]),
        ("burstable", ("", "x", ""), []),
    ],
)
def test_an_empty_cell_that_flatters_a_type_gets_a_warning(write, column, cells, warnings):
    assert edited(write, column, *cells).warnings == warnings
