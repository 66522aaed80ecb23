"""Join the pods, the catalogue and the options into one question."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from string import ascii_lowercase

from webhook.api.errors import InvalidInput
from webhook.api.selectors import ZONE
from webhook.planner.allocatable import STORAGE, Reserves, observed_on
from webhook.planner.candidates import Filters, candidates, in_region
from webhook.planner.catalog import Catalog
from webhook.planner.fleet import HOURS_A_MONTH, Loss, Question
from webhook.planner.offers import REGION, offers_for
from webhook.planner.rules import rules_of
from webhook.planner.workload import MAX_PODS, MAX_ZONES, Inputs, Replicas, some_of
from webhook.scheduling.taints import is_blocking

_USUAL_ZONES = 3


@dataclass(frozen=True)
class PlanOptions:
    filters: Filters = field(default_factory=Filters)
    reserves: Reserves = field(default_factory=Reserves)
    region: str = ""
    zones: int | Sequence[str] | None = None
    volume_price: float = 0.0  # Dollars for a GiB of root volume a month.
    ignored_resources: Sequence[str] = ()
    headroom: Fraction = Fraction(0)
    min_nodes: int = 1
    single_type: bool = False
    survive: Loss | None = None

    @property
    def hourly_volume_price(self) -> float:
        return self.volume_price * self.reserves.root_volume / 2**30 / HOURS_A_MONTH


def region_of(inputs: Inputs, options: PlanOptions) -> str:
    running = ((node.metadata.labels or {}).get(REGION, "") for node in inputs.nodes)
    return options.region.lower() or inputs.region or next(filter(None, running), "")


def node_prices(inputs: Inputs, catalog: Catalog, options: PlanOptions) -> dict[str, float]:
    """An hour of a node of each type in the region, candidate or not, by lower-case name."""
    types = in_region(catalog, region_of(inputs, options), warnings=[])
    return {each.name.lower(): each.price + options.hourly_volume_price for each in types}


def ask(inputs: Inputs, catalog: Catalog, options: PlanOptions) -> Question:
    """Adds to the warnings of `inputs`, and to its list of what is not modelled."""
    groups = [group for group in inputs.groups if group.count]
    _refuse_count(groups, inputs.daemons)
    groups, daemons = _without_ignored(groups, inputs, options)
    if absent := sorted(inputs.scales.keys() - {group.name for group in inputs.groups}):
        inputs.warnings.append(f"an autoscaler's target has no pods here: {some_of(absent)}")

    inputs.warnings += catalog.warnings
    priced = in_region(catalog, region_of(inputs, options), inputs.warnings)
    filters = replace(options.filters, allow=options.filters.allow or inputs.instance_types)
    types = candidates(priced, catalog.unpriced, filters, inputs.warnings)

    zones = _zones(inputs, options.zones, types[0].region)
    rules = rules_of(groups, daemons, zones, inputs.namespaces)
    inputs.not_modelled += rules.not_modelled
    taints = (taint for node in inputs.nodes for taint in node.spec.taints or ())
    if keys := sorted({taint.key for taint in taints if is_blocking(taint)}):
        inputs.not_modelled.append(f"the taints of today's nodes: {some_of(keys)}")
    zonal = (
        rules.zone_rules
        or options.survive is Loss.ZONE
        or any(group.tests(ZONE) for group in (*groups, *daemons))
    )
    reserves = replace(options.reserves, observed=observed_on(inputs.nodes))
    return Question(
        groups,
        daemons,
        rules,
        offers_for(types, groups, zones if zonal else (), reserves, options.hourly_volume_price),
        zones,
        options.headroom,
        options.min_nodes,
        options.single_type,
        options.survive,
    )


def _refuse_count(groups: Sequence[Replicas], daemons: Sequence[Replicas]) -> None:
    if not groups:
        only = ", only DaemonSets" if daemons else ""
        raise InvalidInput(
            f"found no pods to plan for{only}; give manifests of workloads with replicas, "
            "or a kubesurvival file"
        )
    if sum(group.count for group in groups) > MAX_PODS:
        largest = max(groups, key=lambda group: group.count)
        raise InvalidInput(
            f"there are more than the limit of {MAX_PODS:,} pods; "
            f"{largest.name} alone has {largest.count:,}"
        )


def _without_ignored(
    groups: Sequence[Replicas], inputs: Inputs, options: PlanOptions
) -> tuple[list[Replicas], list[Replicas]]:
    """Drop the requests that a catalogue says nothing about, and name them."""
    dropped: dict[str, list[str]] = {}

    def narrow(group: Replicas) -> Replicas:
        requests = dict(group.requests)
        for name in group.requests:
            if name == STORAGE and not options.reserves.root_volume:
                what = f"requests for {name}, without --root-volume"
            elif name != "pods" and (
                name in options.ignored_resources or name.startswith("hugepages-")
            ):
                what = f"requests for {name}"
            else:
                continue
            del requests[name]
            dropped.setdefault(what, []).append(group.name)
        return replace(group, requests=requests)

    narrowed = list(map(narrow, groups)), list(map(narrow, inputs.daemons))
    inputs.not_modelled += (f"{what}: {some_of(names)}" for what, names in dropped.items())
    if free := [group.name for group in groups if not {"cpu", "memory"} & group.requests.keys()]:
        inputs.warnings.append(f"no CPU or memory is requested, or planned, for {some_of(free)}")
    return narrowed


def _zones(inputs: Inputs, given: int | Sequence[str] | None, region: str) -> list[str]:
    """Those given; or those of today's nodes and of the pods' selectors, made up to a number."""
    if given is not None and not isinstance(given, int):
        return list(dict.fromkeys(given))
    running = sorted({(node.metadata.labels or {}).get(ZONE, "") for node in inputs.nodes} - {""})
    selected = sorted(
        value
        for group in inputs.groups
        for term in group.wants
        for each in term.requirements
        if each.key == ZONE and each.operator == "In"
        for value in each.values
    )
    known = list(dict.fromkeys([*selected, *running]))
    count = given or max(len(known), 0 if running else _USUAL_ZONES)
    if count > MAX_ZONES:
        raise InvalidInput(
            f"the pods and nodes name {count:,} zones, and the limit is {MAX_ZONES}; "
            "pick some with --zones"
        )
    invented = (f"{region or 'zone-'}{letter}" for letter in ascii_lowercase)
    return sorted(list(dict.fromkeys([*known, *invented]))[:count])
