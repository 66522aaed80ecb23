"""`ballast whatif`: what a change to the cluster would do, worked out without making it."""

import typer

from webhook.cli.whatif import rebalance, reserve
from webhook.cli.whatif.disruption import drain, lose

app = typer.Typer(
    help="""Say what a lost zone, a drain or a rebalance would do, before it happens.

    It only reads the cluster, and needs nothing installed in it.

    Example: ballast whatif lose topology.kubernetes.io/zone
    """,
    rich_markup_mode=None,
)
app.command()(lose)
app.command()(drain)
app.command("rebalance")(rebalance.command)
app.command("reserve")(reserve.command)
