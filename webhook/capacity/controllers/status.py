"""Writes the status of each CapacityPolicy."""

from webhook.api.capacity_policy import CapacityPolicy, Enforcement
from webhook.api.names import some_of
from webhook.api.settings import Mode
from webhook.capacity.oversized import oversized
from webhook.capacity.placeholders.controller import Placeholders, Progress
from webhook.cluster.live import LiveView
from webhook.kube.client import Client, Json
from webhook.kube.isolation import Isolation, ObjectName
from webhook.kube.resources import CAPACITY_POLICIES
from webhook.kube.status import keep_times, validity, write_status
from webhook.scheduling import node_selection


class PolicyStatuses:
    """Says whether a policy is valid, and what it does on its nodes. Only changes are sent."""

    def __init__(self, client: Client, live: LiveView, placeholders: Placeholders) -> None:
        self._client, self._live, self._placeholders = client, live, placeholders
        self._isolation = Isolation("policy-status", live.clock)
        # By uid and generation: what the status was worked out from, and the status.
        self._written: dict[tuple[str, int], tuple[object, Json]] = {}

    def step(self) -> None:
        with self._live as view:
            policies = {(p.uid, p.generation): p for p in view.capacity_policies.by_name.values()}
            mode = view.capacity_policies.cluster_mode
        self._written = {key: entry for key, entry in self._written.items() if key in policies}
        for policy in self._isolation.in_turn(policies.values(), _name_of):
            with self._isolation.confine(_name_of(policy)):
                self._update(policy, mode)

    def _update(self, policy: CapacityPolicy, mode: Mode) -> None:
        key = policy.uid, policy.generation
        progress, problem = self._placeholders.progress.get(key), self._placeholders.problem
        known, written = self._written.get(key, (None, {}))
        with self._live as view:
            if (inputs := (view.nodes.epoch, progress, problem)) == known:
                return
            selected = int(node_selection.labelled(view.nodes, policy.nodes).sum())
            too_large = "; ".join(oversized(view.nodes, policy))
        status = validity(policy.generation, policy.error, self._live.clock())
        status["nodes"] = 0 if policy.error else selected
        if too_large:
            _add(status, "HeadroomFits", "LargerThanNode", too_large)
        if policy.enforcement is Enforcement.PLACEHOLDERS:
            if progress:
                waiting = len(progress.waiting) + len(progress.missing)
                status["placeholders"] = {"holding": progress.holding, "waiting": waiting}
            _add(status, "HeadroomHeld", *_hindrance(policy, mode, progress, problem, too_large))
        keep_times(status, written)
        if status != written:
            write_status(self._client, CAPACITY_POLICIES, policy.name, status)
        self._written[key] = inputs, status


def _name_of(policy: CapacityPolicy) -> ObjectName:
    return ObjectName(CAPACITY_POLICIES.kind, "", policy.name)


def _hindrance(
    policy: CapacityPolicy, mode: Mode, progress: Progress | None, problem: str, too_large: str
) -> tuple[str, str]:
    """A reason, and a message unless all is well."""
    if mode is not Mode.ENFORCE or not policy.has_placeholders:
        return "NotEnforced", "there are placeholders only while Ballast and the policy enforce"
    if problem := problem or (progress.refusal if progress else ""):
        return "WriteFailed", problem
    if progress is None:
        return "Starting", "the placeholders have yet to be worked out"
    if progress.waiting:
        return "WaitingForRoom", f"a placeholder waits for room on {some_of(progress.waiting)}"
    if progress.missing:
        return "Starting", (
            f"no placeholder has been created for {some_of(progress.missing)}; "
            "if that lasts, its DaemonSet's Events say why"
        )
    return ("LargerThanNode", too_large) if too_large else ("Held", "")


def _add(status: Json, kind: str, reason: str, fault: str) -> None:
    state = {"type": kind, "status": str(not fault), "reason": reason, "message": fault}
    status["conditions"].append(status["conditions"][0] | state)
