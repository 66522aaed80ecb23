"""Which of a catalogue's instance types a plan may use."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from webhook.api.errors import InvalidInput
from webhook.api.names import some_of
from webhook.planner.catalog import Catalog, InstanceType, architecture

# A search for similar names takes about 10 ms for each name, over all of EC2's types.
_MAX_EXPLAINED = 10


@dataclass(frozen=True)
class Filters:
    """Which types a plan may use. A name may be a pattern such as `m7*`, in any letter case."""

    allow: Sequence[str] = ()
    exclude: Sequence[str] = ()
    arch: str = ""
    burstable: bool = True


def in_region(catalog: Catalog, region: str, warnings: list[str]) -> list[InstanceType]:
    regions = sorted({each.region for each in catalog.types} - {""})
    if region in regions:
        return [each for each in catalog.types if each.region in (region, "")]
    if len(regions) > 1:
        missing = f", but not {region}" if region else ""
        raise InvalidInput(f"the catalogue has {some_of(regions)}{missing}; pick one with --region")
    if region and regions:
        warnings.append(f"the catalogue has no prices for {region}; those of {regions[0]} are used")
    return catalog.types


def candidates(
    types: Sequence[InstanceType], unpriced: Sequence[str], filters: Filters, warnings: list[str]
) -> list[InstanceType]:
    names = {each.name.lower(): each.name for each in types}
    allowed, unknown = _matching(filters.allow, names)
    problems = [_explain(name, names, unpriced) for name in unknown[:_MAX_EXPLAINED]]
    if len(unknown) > _MAX_EXPLAINED:
        problems.append(f"{len(unknown) - _MAX_EXPLAINED:,} more instance types are unknown")
    if filters.allow and not allowed:
        raise InvalidInput("; ".join(problems))
    excluded, unknown = _matching(filters.exclude, names)
    warnings += problems + [_explain(name, names, unpriced) for name in unknown[:_MAX_EXPLAINED]]

    chosen = [each for each in types if not filters.allow or each.name.lower() in allowed]
    arch = filters.arch and architecture([filters.arch])
    for flag, keep in (
        ("--exclude", lambda each: each.name.lower() not in excluded),
        (f"--arch {filters.arch}", lambda each: arch in ("", each.arch)),
        ("--no-burstable", lambda each: filters.burstable or not each.burstable),
    ):
        if not (chosen := list(filter(keep, chosen))):
            raise InvalidInput(f"{flag} leaves no instance type to choose from")
    return chosen


def _matching(patterns: Sequence[str], names: dict[str, str]) -> tuple[set[str], list[str]]:
    """The names that match, and the patterns that match none."""
    matched, unknown = set(), []
    for pattern in dict.fromkeys(patterns):
        lower = pattern.lower()
        if lower in names:
            matched.add(lower)
        elif set(lower) & set("*?[") and (found := [n for n in names if fnmatchcase(n, lower)]):
            matched.update(found)
        else:
            unknown.append(pattern)
    return matched, unknown


def _explain(name: str, names: dict[str, str], unpriced: Sequence[str]) -> str:
    if name.lower() in map(str.lower, unpriced):
        return f"instance type {name} has no price in the catalogue"
    near = [names[each] for each in get_close_matches(name.lower()[:60], names)]
    hint = f" (nearest: {', '.join(near)})" if near else ""
    return f"instance type {name[:60]} is not in the catalogue{hint}"
