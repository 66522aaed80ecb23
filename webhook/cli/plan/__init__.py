"""`ballast plan`: the cheapest fleet for a workload."""

import os
import time
from fractions import Fraction
from typing import Annotated

import typer

from webhook.cli import options
from webhook.cli.output import Format, Output, print_data, progress, progress_bar
from webhook.cli.plan import flags
from webhook.planner.option_values import Loss

_SECONDS = 30.0
# Up to this many pods, it is worth trying to prove the optimum. With more pods, the last percent
# takes most of the time, and is less than the error in any estimate of allocatable.
_FEW_PODS, _USUAL_GAP = 50, 0.01
_GP3_PRICE = 0.08


def command(
    files: flags.Files = None,
    cluster: flags.FromCluster = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    snapshot_file: options.SnapshotFile = None,
    server_side: options.ServerSide = False,
    hpa: flags.Hpa = None,
    ignore_resource: flags.IgnoredResources = None,
    catalog: flags.CatalogFile = None,
    region: flags.Region = "",
    types: flags.Types = None,
    exclude: flags.Exclude = None,
    arch: flags.Arch = "",
    no_burstable: flags.NoBurstable = False,
    single_type: flags.SingleType = False,
    reserve: flags.Reserve = None,
    memory_overhead: flags.MemoryOverhead = None,
    max_pods: flags.MaxPods = None,
    node_image: flags.Image = None,
    root_volume: flags.RootVolume = None,
    volume_price: flags.VolumePrice = None,
    headroom: flags.Headroom = None,
    min_nodes: flags.MinNodes = 1,
    zones: flags.Zones = None,
    survive: Annotated[
        Loss | None,
        typer.Option(
            case_sensitive=False,
            help="Leave enough room for every pod after the loss of any one node, or any one zone.",
        ),
    ] = None,
    time_limit: flags.TimeLimit = None,
    gap: flags.Gap = None,
    verify: flags.Verify = False,
    output: Output = Format.TABLE,
) -> None:
    """Find the cheapest nodes that run a workload, and prove how close to the cheapest they are.

    Example: ballast plan manifests/ --catalog eu-west-1.csv --arch amd64 --survive node
    """
    if not (files or cluster or kubeconfig or context or snapshot_file):
        raise typer.BadParameter("name a FILE of workloads, or pass --cluster")
    if server_side and not (files and cluster):
        raise typer.BadParameter("--server-side goes with a FILE and --cluster")
    if volume_price is not None and not root_volume:
        raise typer.BadParameter("--volume-price goes with --root-volume")
    if reserve is not None and node_image:
        raise typer.BadParameter("--reserve replaces the reserves of --node-image; give only one")
    if reserve is not None and memory_overhead is not None:
        raise typer.BadParameter("--reserve replaces --memory-overhead; give only one")
    flags.require_extra("highspy")
    # The matrices are small, so NumPy's threads would only wait for each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    from webhook.cli.plan.table import print_report
    from webhook.planner.allocatable import MEMORY_OVERHEAD, Reserves
    from webhook.planner.candidates import Filters
    from webhook.planner.catalog import EXAMPLE, read_catalog
    from webhook.planner.fleet_spec import PlanOptions
    from webhook.planner.inputs import read_inputs
    from webhook.reports.planning import answer

    overhead = MEMORY_OVERHEAD if memory_overhead is None else memory_overhead
    chosen = PlanOptions(
        Filters(flags.split_names(types), flags.split_names(exclude), arch, not no_burstable),
        Reserves(
            reserve, overhead, max_pods=max_pods, root_volume=root_volume or 0, image=node_image
        ),
        region=region,
        zones=flags.read_zones(zones),
        volume_price=_GP3_PRICE if volume_price is None else volume_price,
        ignored_resources=flags.split_names(ignore_resource),
        headroom=headroom or Fraction(0),
        min_nodes=min_nodes,
        single_type=single_type,
        survive=survive,
    )
    priced = read_catalog(catalog or EXAMPLE)
    client = None
    if cluster or not files:
        from webhook.cli.source import open_cluster

        client = open_cluster(kubeconfig, context, snapshot_file)
        if not snapshot_file:
            progress(f"Reading {client.host}")
    at_max = None if hpa is None else hpa is flags.Scale.MAX
    with progress_bar("Reading the workloads"):
        inputs = read_inputs(files or (), at_max, client, server_side=server_side)
    if not client and (kubeconfig or context or snapshot_file):
        inputs.warnings.append("only the files are planned for; --cluster adds the cluster's pods")
    if not catalog:
        inputs.warnings.append("prices are from the example catalogue; see `ballast catalog`")
    pods = sum(group.count for group in inputs.groups)
    if verify:
        from webhook.cli.plan import trial

        trial.refuse_large(pods, min_nodes)

    seconds = _SECONDS if time_limit is None else time_limit
    enough = (0.0 if pods <= _FEW_PODS else _USUAL_GAP) if gap is None else float(gap)
    with progress_bar("Planning"):
        report, spec, fleet = answer(inputs, priced, chosen, seconds, enough, _Ticker())
    for warning in report.warnings:
        progress(f"warning: {warning if warning.isprintable() else repr(warning)[1:-1]}")
    if verify:
        report.verification = trial.verify(spec, fleet, inputs.view.namespaces)
    if output is Format.TABLE:
        print_report(report)
    else:
        print_data(report, output)


class _Ticker:
    """Reports the search's progress at most once a second, so a quick search prints nothing."""

    def __init__(self) -> None:
        self._start = self._last = time.monotonic()

    def __call__(self, cost: float, bound: float) -> None:
        now = time.monotonic()
        if now - self._last >= 1:
            self._last = now
            standing = "searching"
            if bound:
                gap = max(cost / bound - 1, 0)
                standing = f"best ${cost:,.4f} an hour, bound ${bound:,.4f}, gap {gap:.2%}"
            progress(f"{now - self._start:3.0f}s  {standing}")
