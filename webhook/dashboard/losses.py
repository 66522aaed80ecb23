"""The cluster without one zone or one node, for the page's what-if panel."""

from threading import Lock

import msgspec

from webhook.api.errors import BallastError, InvalidInput
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS
from webhook.cluster.view import ClusterView
from webhook.dashboard.source import ClusterSource
from webhook.reports.whatif.assessment import assess, at_rest, kinds_read
from webhook.reports.whatif.disruptions import Disruption, losses
from webhook.runtime.pace import Pace
from webhook.scheduling import skew

_MAX_ROWS = 200


class LossChoice(msgspec.Struct, frozen=True):
    zone: str = ""
    node: str = ""
    stock: bool = False


class LossAnswers:
    """Keeps the last answer, since the page asks again more often than a large cluster allows."""

    def __init__(self, source: ClusterSource) -> None:
        self._source, self._lock, self._pace = source, Lock(), Pace(10)
        self._last: tuple[LossChoice, dict[str, object]] | None = None

    def get(self, choice: LossChoice) -> dict[str, object]:
        with self._source.live as view:
            zones = skew.all_domains(view.nodes, ZONE).names
        if not (choice.zone or choice.node):
            return {"zones": zones}
        with self._lock:
            if not (self._last and self._last[0] == choice and self._pace.is_resting):
                with self._pace.working():
                    self._last = choice, _answer(at_rest(self._source.view()), choice)
            return {"zones": zones, **self._last[1]}


def _answer(view: ClusterView, choice: LossChoice) -> dict[str, object]:
    wanted = kinds_read(is_drain=False, is_stock=choice.stock)
    view.unseen = [kind for kind in view.unseen if kind in wanted]
    try:
        answer = assess(view, [_loss(view, choice)], None if choice.stock else DEFAULTS)
    except BallastError as error:
        return {"error": str(error)}
    [scenario] = answer.scenarios
    rows = [row for row in scenario.workloads if row.kind != "DaemonSet" or not row.recovers]
    scenario.workloads = rows[:_MAX_ROWS]
    return {"answer": answer, "workloadCount": len(rows)}


def _loss(view: ClusterView, choice: LossChoice) -> Disruption:
    if not choice.node:
        return losses(view.nodes, f"{ZONE}={choice.zone}")[0]
    if view.nodes.get(choice.node) is None:
        raise InvalidInput(f"there is no node {choice.node[:300]!r}")
    return Disruption(choice.node, (choice.node,), key=HOSTNAME)
