"""`ballast workloads`: how each workload is spread, and whether Ballast steers it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from webhook.cli.options import AllNamespaces, Context, Kubeconfig, Namespace, SnapshotFile
from webhook.cli.output import Format, Output, print_data, print_skipped, print_table

if TYPE_CHECKING:
    from webhook.reports.steering import SteeredWorkload

_HEADER = ("workload", "key", "pods by domain", "pending", "skew", "pinned", "steered")
_MAX_DOMAINS = 6


def command(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    snapshot_file: SnapshotFile = None,
    namespace: Namespace = None,
    all_namespaces: AllNamespaces = False,
    output: Output = Format.TABLE,
) -> None:
    """Show how each workload is spread, and whether Ballast steers it.

    It only reads the cluster, and needs nothing installed in it.

    Example: ballast workloads -A
    """
    from webhook.api.errors import InvalidInput
    from webhook.api.settings import DEFAULTS
    from webhook.cli.doctor.settings import installed_settings
    from webhook.cli.source import open_cluster
    from webhook.cluster.kinds import FOR_EVICTION, WATCHED, Kind
    from webhook.cluster.sync import snapshot
    from webhook.reports.faults import ignored_policies
    from webhook.reports.lone_budgets import describe_lone_budgets, lone_budgets
    from webhook.reports.steering import FOREIGN_COSTS_FIX, foreign_costs_note, steered_workloads

    client = open_cluster(kubeconfig, context, snapshot_file)
    # Only the advice on budgets needs the last few kinds, and it is left out without them.
    view = snapshot(client, [*WATCHED, Kind.VALIDATING_WEBHOOKS])
    lacking = [kind for kind in view.unseen if kind in (*FOR_EVICTION, Kind.VALIDATING_WEBHOOKS)]
    view.unseen = [kind for kind in view.unseen if kind not in lacking]
    wanted = None if all_namespaces else namespace or client.namespace
    if wanted and view.namespaces.by_name and wanted not in view.namespaces.by_name:
        raise InvalidInput(f"there is no namespace {wanted[:70]!r}; -A looks in all of them")
    settings, caveat = installed_settings(client)
    workloads = steered_workloads(view, settings or DEFAULTS, wanted)
    notes, skipped = (
        ([caveat] if caveat else []) + ignored_policies(view, wanted),
        view.skipped.failures,
    )
    if unseen := ", ".join([*view.unseen, *sorted(view.autoscalers.refused)]):
        notes.append(f"You may not list {unseen}, so these answers leave them out.")
    if note := foreign_costs_note(view, wanted):
        notes.append(f"{note[0].upper()}{note[1:]}.\n  To change: {FOREIGN_COSTS_FIX}.")
    surging = replace(settings or DEFAULTS, surge_evictions=bool(view.eviction_webhooks))
    if budgets := [] if FOR_EVICTION & {*lacking} else lone_budgets(view, surging, wanted):
        notes.append(describe_lone_budgets(budgets))
    if output is not Format.TABLE:
        answer = {"workloads": workloads, "installed": bool(settings), "notes": notes}
        print_data(answer | {"singleReplicaBudgets": budgets, "skipped": skipped}, output)
        return
    if workloads:
        _print(workloads, with_namespace=wanted is None)
    elif not skipped:
        print(f"No workload has pods{f' in {wanted}' if wanted else ''}.")
    if notes:
        print("", *notes, sep="\n")
    print_skipped(skipped)


def _print(workloads: list["SteeredWorkload"], *, with_namespace: bool) -> None:
    rows = [(each.namespace, *row) for each in workloads for row in _rows(each)]
    first = 0 if with_namespace else 1
    print_table(("namespace", *_HEADER)[first:], (row[first:] for row in rows))
    for each in {each.reason: each for each in workloads if not each.steered}.values():
        print(f"\n{each.reason}: {each.meaning}.")
        if each.advice:
            print(f"  To change: {each.advice}.")


def _rows(workload: "SteeredWorkload") -> Iterator[tuple[object, ...]]:
    """One for each key that it is spread by."""
    name = f"{workload.kind.lower()}/{workload.name}"
    pinned = f"{workload.pinned}/{workload.placed + workload.pending}"
    steered = "yes" if workload.steered else f"no: {workload.reason}"
    if workload.steered and workload.foreign_costs:
        steered = "not scale-downs"
    for spread in workload.spreads:
        shown = [f"{domain}={pods}" for domain, pods in spread.pods.items()][:_MAX_DOMAINS]
        if more := len(spread.pods) + spread.domains_left_out - len(shown):
            shown.append(f"and {more} more")
        skew = f"{spread.skew} (max {spread.max_skew})" if spread.max_skew else spread.skew
        key = spread.key.rpartition("/")[2]
        yield name, key, " ".join(shown) or "none", workload.pending, skew, pinned, steered
    if not workload.spreads:
        yield name, "-", "-", workload.pending, "-", pinned, steered
