"""Checks that evictions reach a Ballast that would hold them, if they are meant to."""

from webhook.api.settings import Mode
from webhook.cli.doctor import probe
from webhook.cli.doctor.findings import Doubt, Fault
from webhook.cli.doctor.installation import REAPPLY, Installation
from webhook.cli.doctor.rebalancing import missing_rights_to_move
from webhook.cli.doctor.rights import user_of
from webhook.kube.client import Forbidden
from webhook.kube.evictions import answers_eviction_probe
from webhook.spread.rebalancing.halts import HOW_TO_GRANT

_TURN_ON = "set the chart's surgeEvictions, or add the Kustomize component surge-evictions"


def check_drains(ballast: Installation) -> str:
    running, hook = probe.running_settings(ballast), ballast.eviction_webhook()
    if not running.surge_evictions:
        if hook:
            detail = "evictions are sent to Ballast, which runs without --surge-evictions"
            raise Fault(detail, f"{_TURN_ON}; or else remove the webhook {hook['name']}")
        return "surge evictions are off, so a drain evicts each pod before it is replaced"
    if running.mode is not Mode.ENFORCE:
        detail = f"--surge-evictions has no effect in {running.mode} mode"
        raise Doubt(detail, "set Ballast's mode to Enforce")
    if hook is None:
        raise Fault("Ballast runs with --surge-evictions, but is sent no eviction", _TURN_ON)
    if hook["failurePolicy"] != "Ignore":
        raise Fault("the eviction webhook blocks every drain whenever Ballast is down", REAPPLY)
    if missing := missing_rights_to_move(ballast):
        detail = f"no replacement can start first: {user_of(ballast)} cannot {', '.join(missing)}"
        raise Fault(detail, HOW_TO_GRANT)
    namespace = probe.admitted_namespaces(ballast)[0]
    try:
        is_answered = answers_eviction_probe(ballast.client, namespace)
    except Forbidden as error:
        detail = f"could not send a dry-run eviction: {error}"
        raise Doubt(detail, "run this as a cluster administrator") from None
    if not is_answered:
        raise Fault(
            f"a dry-run eviction in the namespace {namespace} did not reach Ballast",
            f"see the `connection` check, and the selectors of the webhook {hook['name']}",
        )
    return "evictions reach Ballast, which has the rights to start a replacement first"
