"""The cluster without one zone or one node, for the page's what-if panel."""

from threading import Lock

import msgspec
from msgspec.structs import replace

from webhook.api.errors import BallastError, InvalidInput
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS
from webhook.cluster.view import ClusterView
from webhook.dashboard.rows import MAX_ROWS
from webhook.dashboard.source import ClusterSource
from webhook.reports.installation import installation_of
from webhook.reports.whatif.answer import Answer
from webhook.reports.whatif.assessment import assess, at_rest, kinds_read
from webhook.reports.whatif.disruptions import Disruption, losses
from webhook.runtime.pace import Pace
from webhook.scheduling import skew


class LossChoice(msgspec.Struct, frozen=True):
    zone: str = ""
    node: str = ""
    assume: str = ""  # "stock" or "ballast". Otherwise the answer is for the cluster as it is.


class LossAnswers:
    """Keeps the last answer, since the page asks again more often than a large cluster allows."""

    def __init__(self, source: ClusterSource) -> None:
        self._source, self._lock, self._pace = source, Lock(), Pace(10)
        self._last: tuple[LossChoice, Answer | str] | None = None

    def get(self, choice: LossChoice, search: str) -> dict[str, object]:
        with self._source.live as view:
            zones = skew.all_domains(view.nodes, ZONE).names
        if not (choice.zone or choice.node):
            return {"zones": zones}
        with self._lock:
            if not (self._last and self._last[0] == choice and self._pace.is_resting):
                with self._pace.working():
                    self._last = choice, _answer(self._source, choice)
            answer = self._last[1]
        if isinstance(answer, str):
            return {"zones": zones, "error": answer}
        return {"zones": zones, **_first_rows(answer, search.strip().lower())}


def _answer(source: ClusterSource, choice: LossChoice) -> Answer | str:
    """Or why there is none."""
    view = at_rest(source.view())
    wanted = kinds_read(is_drain=False, is_stock=choice.assume == "stock")
    view.unseen = [kind for kind in view.unseen if kind in wanted]
    assumed = {"stock": None, "ballast": DEFAULTS}
    ballast = assumed[choice.assume] if choice.assume in assumed else installation_of(view)
    try:
        view.inadmissible = source.inadmissible(view)
        return assess(view, [_loss(view, choice)], ballast)
    except BallastError as error:
        return str(error)


def _first_rows(answer: Answer, search: str) -> dict[str, object]:
    """The page's filter finds the rest."""
    [scenario] = answer.scenarios
    rows = [row for row in scenario.workloads if row.is_worth_showing]
    matching = [row for row in rows if search in f"{row.namespace}/{row.name}".lower()]
    cut = replace(answer, scenarios=[replace(scenario, workloads=matching[:MAX_ROWS])])
    return {"answer": cut, "workloadCount": len(rows), "matchingCount": len(matching)}


def _loss(view: ClusterView, choice: LossChoice) -> Disruption:
    if not choice.node:
        return losses(view.nodes, f"{ZONE}={choice.zone}")[0]
    if view.nodes.get(choice.node) is None:
        raise InvalidInput(f"there is no node {choice.node[:300]!r}")
    return Disruption(choice.node, (choice.node,), key=HOSTNAME)
