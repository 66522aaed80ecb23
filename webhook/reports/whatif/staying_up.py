"""Remedies for workloads that recover, but are down until they have.

Each is made on a fork before the disruption, which is then played again.
"""

from msgspec.structs import replace

from webhook.api.selectors import EVERYTHING
from webhook.api.settings import Settings
from webhook.cluster.budgets import BudgetRecord, budgets_covering
from webhook.cluster.controllers import kind_of
from webhook.cluster.placement import Constraint
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.whatif.answer import Remedy
from webhook.reports.whatif.displacement import Displacement, WorkloadKey
from webhook.reports.whatif.outcomes import Headcounts, Outcome
from webhook.scheduling import simulate


def remedies_for_downtime(
    outcome: Outcome, view: ClusterView, settings: Settings | None
) -> dict[WorkloadKey, Remedy]:
    disruption, actions = outcome.displacement.disruption, dict[WorkloadKey, str]()
    down = [row for row in outcome.workloads.values() if row.goes_down and row.recovers]
    if not down:
        return {}
    fork = view.fork()
    for row in down:
        old = outcome.displacement.lost_by(row.key)
        more = ["run a second replica"] * (row.replicas == 1)
        pod, size = old[0].replacement(), len(old) + len(more)
        if disruption.is_drain:
            more.append(_add_budget(fork, pod))
        else:
            pod, action = _spread_over(pod, disruption.key)
            more.append(action)
        if not pod.claims and _roll_out(fork, old, pod, size):  # A volume would not be copied.
            actions[row.key] = ", and ".join(more)
    if not actions:
        return {}
    played = Outcome(Displacement(fork, disruption, {}), Headcounts(fork), settings, explains=False)
    rows = played.workloads
    return {
        key: Remedy(action=action)
        for key, action in actions.items()
        if played.recovers(key) and not (key in rows and rows[key].goes_down)
    }


def _add_budget(fork: ClusterView, pod: PodRecord) -> str:
    if known := budgets_covering(fork.budgets, pod.identity):
        budget, action = known[0], f"set maxUnavailable: 1 in the budget {known[0].name}"
    else:
        budget = BudgetRecord(f"{pod.name}+", EVERYTHING.requiring(pod.identity.labels))
        action = "add a PodDisruptionBudget with maxUnavailable: 1"
    fork.budgets.store(pod.namespace, budget.name, budget._replace(disruptions_allowed=1))
    return action


def _spread_over(pod: PodRecord, key: str) -> tuple[PodRecord, str]:
    constraints = pod.placement.constraints
    if any(each.hard and each.key == key for each in constraints):
        return pod, "restart its rollout, so that its pods spread again"
    added = Constraint(key, selector=EVERYTHING.requiring(pod.identity.labels), honor_taints=True)
    placement = replace(pod.placement, constraints=(*constraints, added))
    action = f"spread it over {key}, with DoNotSchedule and nodeTaintsPolicy: Honor"
    return replace(pod, placement=placement), action


def _roll_out(fork: ClusterView, old: list[PodRecord], new: PodRecord, size: int) -> bool:
    """Returns whether every new pod finds a node."""
    for pod in old:
        fork.remove_pod(pod.namespace, pod.name)
    owner = new.identity.owner
    if owner and (kind := kind_of(owner)) and (was := fork.controllers.get(new.namespace, owner)):
        grown = was._replace(replicas=max(was.replicas, size))
        fork.set_controller(kind, new.namespace, owner.name, grown)
    pods = (replace(new, name=f"{new.name}/{index}", ready=True) for index in range(size))
    return all(landing.pod.node for landing in simulate(fork, pods))
