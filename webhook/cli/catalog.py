"""`ballast catalog`: write the price list that `ballast plan` reads."""

from pathlib import Path
from typing import Annotated

import typer

from webhook.api.errors import BallastError
from webhook.cli.output import print_file, progress
from webhook.cli.plan.flags import require_extra


def command(
    region: Annotated[
        str, typer.Option("--region", metavar="NAME", help="An AWS region, such as eu-west-1.")
    ] = "",
    instances: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Import instances.json from ec2instances.info, and do not ask AWS."
        ),
    ] = None,
    eni_max_pods: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="With --instances, read each type's limit on pods from the VPC CNI's "
            "eni-max-pods.txt.",
        ),
    ] = None,
    example: Annotated[
        bool,
        typer.Option("--example", help="Print the example catalogue, as a start for your own."),
    ] = False,
) -> None:
    """Print a catalogue of instance types and prices as CSV, for `ballast plan`.

    It asks the EC2 and Pricing APIs with your usual AWS credentials, or imports public files.

    Example: ballast catalog --region eu-west-1 > eu-west-1.csv
    """
    from webhook.planner.catalog import EXAMPLE, format_catalog

    if example:
        print_file(EXAMPLE.read_text(encoding="utf-8"))
        return
    if not (region := region.strip().lower()):
        raise typer.BadParameter("name a --region, or pass --example")
    if eni_max_pods and not instances:
        raise typer.BadParameter("--eni-max-pods goes with --instances")

    if instances:
        from webhook.planner.instances_json import import_catalog

        catalog = import_catalog(instances, eni_max_pods, region)
    else:
        require_extra("boto3")
        from webhook.planner.aws import fetch_catalog

        catalog = fetch_catalog(region, progress)
    if not catalog.types:
        raise BallastError(f"no instance type has a Linux on-demand price in {region}")
    for warning in catalog.warnings:
        progress(f"warning: {warning}")
    print_file(format_catalog(catalog.types))
