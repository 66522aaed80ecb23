"""Runs every check, so that one fault does not hide the next."""

import time
from collections.abc import Callable, Iterable

from webhook.cli.doctor import live
from webhook.cli.doctor.autoscalers import check_autoscalers, check_scale_downs
from webhook.cli.doctor.connection import check_connection
from webhook.cli.doctor.credentials import check_credentials
from webhook.cli.doctor.drains import check_drains
from webhook.cli.doctor.findings import Check, Fault, Finding, Verdict
from webhook.cli.doctor.installation import Installation
from webhook.cli.doctor.rebalancing import check_rebalancing
from webhook.cli.doctor.rights import check_rights
from webhook.cli.doctor.schedulers import check_schedulers
from webhook.cli.doctor.version import check_version
from webhook.kube.client import ApiError, Forbidden, Unreachable


def examine(
    ballast: Installation, wanted: Iterable[Check], scheduler: str | None, patience: float
) -> list[Finding]:
    checks: dict[Check, Callable[[], str]] = {
        Check.VERSION: lambda: check_version(ballast.client),
        Check.CRDS: ballast.check_crds,
        Check.RIGHTS: lambda: check_rights(ballast),
        Check.REPLICAS: ballast.check_replicas,
        Check.WEBHOOKS: ballast.check_webhooks,
        Check.CERTIFICATES: ballast.check_certificates,
        Check.CREDENTIALS: lambda: check_credentials(ballast),
        Check.LEASE: ballast.check_lease,
        Check.CONNECTION: lambda: check_connection(ballast),
        Check.PINNING: lambda: live.check_pinning(ballast),
        Check.REBALANCING: lambda: check_rebalancing(ballast),
        Check.DRAINS: lambda: check_drains(ballast),
        Check.SCHEDULERS: lambda: check_schedulers(ballast),
        Check.AUTOSCALERS: lambda: check_autoscalers(ballast.client),
        Check.SCALE_DOWNS: lambda: check_scale_downs(ballast.client),
        Check.EXTENDER: lambda: live.check_extender(ballast, scheduler),
    }
    deadline = time.monotonic() + patience
    findings = []
    for name in wanted:
        finding = _run(name, checks[name])
        while finding.verdict is Verdict.FAILED and time.monotonic() < deadline:
            time.sleep(1)
            finding = _run(name, checks[name])
        findings.append(finding)
    return findings


def _run(check: Check, run: Callable[[], str]) -> Finding:
    name = check.value
    try:
        return Finding(name, Verdict.OK, run())
    except Fault as fault:
        return Finding(name, fault.verdict, str(fault), fault.fix)
    except Unreachable:
        raise
    except ApiError as error:
        fix = "run this as a cluster administrator" if isinstance(error, Forbidden) else "try again"
        return Finding(name, Verdict.FAILED, f"could not check: {error}", fix)
