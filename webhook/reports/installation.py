"""Finds out whether Ballast enforces in a cluster, and in which namespaces.

If that is in doubt, the answer is that Ballast does not enforce.
"""

from typing import NamedTuple

from webhook.api.selectors import EVERYTHING
from webhook.api.settings import Mode, Settings
from webhook.cluster.installation import ServeFlags, SpreadWebhook
from webhook.cluster.kinds import Kind
from webhook.cluster.view import ClusterView


class FoundInstallation(NamedTuple):
    settings: Settings | None  # None unless Ballast enforces.
    note: str  # A sentence that says what was found.
    nodes: frozenset[str] = frozenset()  # The nodes of Ballast's Ready replicas, if known.


def installation_of(view: ClusterView) -> FoundInstallation:
    if Kind.WEBHOOKS in view.unseen:
        return _not_enforcing(f"Ballast may be installed, but {Kind.WEBHOOKS} could not be listed")
    found = [_behind(view, *each) for each in sorted(view.spread_webhooks.items())]
    enforcing = (each for each in found if each.settings)
    return next(enforcing, found[0] if found else _not_enforcing("Ballast is not installed"))


def nodes_of_replicas(view: ClusterView, namespace: str, name: str) -> frozenset[str]:
    """Where the Ready pods of Ballast's Deployment run."""
    ready = (pod for pod in view.pods.in_namespace(namespace) if pod.ready and not pod.terminating)
    own = "Deployment", namespace, name
    return frozenset(pod.node for pod in ready if view.workload_of(pod) == own)


def _not_enforcing(why: str) -> FoundInstallation:
    return FoundInstallation(None, f"{why}, so this answer is for stock Kubernetes.")


def _behind(view: ClusterView, name: str, webhook: SpreadWebhook) -> FoundInstallation:
    """The installation behind one webhook configuration.

    The chart gives the webhook configuration, the Service and the Deployment the same name.
    """
    if webhook.pods != EVERYTHING:
        return _not_enforcing("Ballast's webhook has an objectSelector, which is not modelled")
    namespace, service = webhook.service or ("", "")
    flags, nodes = ServeFlags(None, "", ""), frozenset[str]()
    deployment = view.controllers.by_kind[Kind.DEPLOYMENTS].find(namespace, name)
    if deployment and deployment.serve_flags:
        flags, nodes = deployment.serve_flags, nodes_of_replicas(view, namespace, name)
        if not nodes:
            return _not_enforcing("No replica of Ballast is Ready")
    elif webhook.service and not view.external_services.find(namespace, service):
        return _not_enforcing(f"Ballast's Deployment {namespace}/{name} could not be found")

    mode = _mode(flags.mode, Settings.mode)
    if mode is None and not _pods_show_enforcement(view):
        return _not_enforcing("Ballast's mode could not be read, and no pod shows that it enforces")
    if mode not in (None, Mode.ENFORCE):
        return _not_enforcing(f"Ballast's mode is {mode}")
    schedulers = frozenset((flags.scheduler_name or "").replace(",", " ").split())
    settings = Settings(
        namespaces=webhook.namespaces,
        kube_system_pods=webhook.kube_system_pods,
        schedulers=schedulers or Settings.schedulers,
        rebalance=_mode(flags.rebalance, Settings.rebalance) or Mode.OFF,
        surge_evictions=name in view.eviction_webhooks,
    )
    where = f"the namespaces that match {webhook.namespaces}"
    note = f"Ballast enforces in {where if webhook.namespaces.requirements else 'every namespace'}."
    if settings.surge_evictions:
        note += " It starts replacements first in a drain."
    elif Kind.VALIDATING_WEBHOOKS in view.unseen:
        note += f" Surge evictions count as off, since {Kind.VALIDATING_WEBHOOKS} were not listed."
    if webhook.kube_system_pods:
        note += " It also enforces for the workloads in kube-system that have opted in."
    return FoundInstallation(settings, note, nodes)


def _mode(text: str | None, default: Mode) -> Mode | None:
    if text is None:
        return None
    return next((each for each in Mode if each == (text.capitalize() or default)), None)


def _pods_show_enforcement(view: ClusterView) -> bool:
    """Whether some pod is steered or has Ballast's deletion cost, as happens only under Enforce."""
    audits = any(each.audit for each in view.spread_policies.valid_in(""))
    teams = view.spread_policies.team_namespaces()  # A team may have tried its policy in Audit.
    if not audits and any(pod.audited_pin and pod.namespace not in teams for pod in view.pods):
        return False
    return any(pod.steered_to or pod.deletion_cost is not None for pod in view.pods)
