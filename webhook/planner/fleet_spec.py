"""Builds a FleetSpec from the pods, the catalogue and the command's options."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from string import ascii_lowercase

from webhook.api.errors import InvalidInput
from webhook.api.names import some_of
from webhook.api.selectors import REGION, ZONE
from webhook.planner import spot
from webhook.planner.allocatable import STORAGE, Reserves, observed_on
from webhook.planner.attachments import with_volume_limits
from webhook.planner.candidates import Filters, candidates, in_region
from webhook.planner.capacity_policies import keys_selected_by_policies, with_capacity_policies
from webhook.planner.catalog import Catalog, InstanceType
from webhook.planner.fleet import HOURS_A_MONTH, FleetSpec
from webhook.planner.offers import offers_for
from webhook.planner.option_values import MAX_ZONES, Loss
from webhook.planner.rules import rules_of
from webhook.planner.workload import MAX_PODS, Inputs, Replicas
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
    running = (node.labels.get(REGION, "") for node in inputs.nodes)
    return options.region.lower() or inputs.region or next(filter(None, running), "")


def types_by_name(
    inputs: Inputs, catalog: Catalog, options: PlanOptions
) -> dict[str, InstanceType]:
    """Every type of the region by its lower-case name, including those that the filters exclude."""
    return {each.name.lower(): each for each in in_region(catalog, region_of(inputs, options), [])}


def build_spec(inputs: Inputs, catalog: Catalog, options: PlanOptions) -> FleetSpec:
    """Build the spec. This also adds warnings, and notes of what is not modelled, to `inputs`."""
    groups, nodes = [group for group in inputs.groups if group.count], inputs.nodes
    _refuse_count(groups, inputs)
    groups, daemons = (
        without_unpriced_resources(each, inputs, options) for each in (groups, inputs.daemons)
    )
    if free := [group.name for group in groups if not {"cpu", "memory"} & group.requests.keys()]:
        inputs.warnings.append(f"no CPU or memory is requested, or planned, for {some_of(free)}")
    inputs.warnings += (
        f"{g.name}: {warning}" for g in (*groups, *daemons) for warning in g.amount_warnings
    )
    known = {each.name for each in inputs.groups} | {each.name for each in inputs.left_out}
    if absent := sorted(inputs.scales.keys() - known):
        inputs.warnings.append(f"an autoscaler's target has no pods here: {some_of(absent)}")

    inputs.warnings += catalog.warnings
    priced = in_region(catalog, region_of(inputs, options), inputs.warnings)
    filters = replace(options.filters, allow=options.filters.allow or inputs.instance_types)
    types = candidates(priced, catalog.unpriced, filters, inputs.warnings)
    if any(each.spot_price for each in priced):
        on_spot = {node.name: label for node in nodes if (label := spot.spot_label(node.labels))}
        groups = list(spot.keep_current_share(groups, on_spot))
    groups = spot.keep_others_off(groups)

    zones = _zones(inputs, options.zones, types[0].region)
    tested = {each.key for d in daemons for term in d.node_selectors for each in term.requirements}
    tested |= keys_selected_by_policies(inputs.view)
    zonal = (
        options.survive is Loss.ZONE
        or ZONE in tested
        or any(group.selects_by(ZONE) for group in groups)
        or rules_of(groups, daemons, zones, inputs.view).zone_rules
    )
    requested = {name for group in (*groups, *daemons) for name in group.requests}
    image = options.reserves.image or max(
        inputs.images, key=inputs.images.__getitem__, default=None
    )
    reserves = replace(options.reserves, observed=observed_on(nodes, requested), image=image)
    places = zones if zonal else ()
    offers = offers_for(types, groups, tested, nodes, places, reserves, options.hourly_volume_price)
    groups, daemons, offers = with_volume_limits(groups, daemons, offers, inputs)
    ruled, limited = with_capacity_policies(groups, daemons, offers, inputs.view)
    rules = rules_of(ruled, daemons, zones, inputs.view)
    for what, names in rules.not_modelled.items():
        inputs.note(what, names)
    taints = (taint.key for node in nodes for taint in node.taints if is_blocking(taint))
    inputs.note("the taints of today's nodes", sorted(taints))
    wishes = options.headroom, options.min_nodes, options.single_type, options.survive
    return FleetSpec(ruled, daemons, rules, limited, zones, *wishes)


def _refuse_count(groups: Sequence[Replicas], inputs: Inputs) -> None:
    if not groups and inputs.left_out:
        named = [f"{name} ({reason})" for name, reason in dict.fromkeys(inputs.left_out)]
        raise InvalidInput(f"found no pods to plan for, after leaving out {some_of(named)}")
    if not groups:
        only = ", only DaemonSets" if inputs.daemons else ""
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


def without_unpriced_resources(
    groups: Iterable[Replicas], inputs: Inputs, options: PlanOptions
) -> list[Replicas]:
    """Drop the requests for resources that a catalogue does not list, and note each in `inputs`."""

    def narrow(group: Replicas) -> Replicas:
        requests = dict(group.requests)
        for name in group.requests:
            if name == STORAGE and not options.reserves.root_volume:
                what = f"requests for {name}, without --root-volume"
            elif name != "pods" and name in options.ignored_resources:
                what = f"requests for {name}"
            # The kubelet takes huge pages out of a node's memory.
            elif name.startswith("hugepages-"):
                what = f"setting {name} aside on nodes, beyond counting them as memory"
                requests["memory"] = requests.get("memory", 0) + requests[name]
            else:
                continue
            del requests[name]
            inputs.note(what, [group.name])
        return replace(group, requests=requests)

    return list(map(narrow, groups))


def _selected_zones(groups: Iterable[Replicas]) -> list[str]:
    return sorted(
        value
        for group in groups
        for term in group.node_selectors
        for each in term.requirements
        if each.key == ZONE and each.operator == "In"
        for value in each.values
    )


def _zones(inputs: Inputs, given: int | Sequence[str] | None, region: str) -> list[str]:
    """The zones to plan over.

    They are the zones in `given`, if it is a list. Otherwise they are the zones of today's nodes
    and of the pods' selectors, with invented names added until there are enough.
    """
    if given is not None and not isinstance(given, int):
        return list(dict.fromkeys(given))
    running = sorted({node.labels.get(ZONE, "") for node in inputs.nodes} - {""})
    known = list(dict.fromkeys([*_selected_zones(inputs.groups), *running]))
    # One running pod may name every zone of a cloud, so only the selectors in the files count.
    if running and len(known) > MAX_ZONES:
        written = (group for group in inputs.groups if not group.hosts)
        known = list(dict.fromkeys([*_selected_zones(written), *running]))
    count = given or max(len(known), 0 if running else _USUAL_ZONES)
    if count > MAX_ZONES:
        raise InvalidInput(
            f"the pods and nodes name {count:,} zones, and the limit is {MAX_ZONES}; "
            "pick some with --zones"
        )
    invented = (f"{region or 'zone-'}{letter}" for letter in ascii_lowercase)
    return sorted(list(dict.fromkeys([*known, *invented]))[:count])
