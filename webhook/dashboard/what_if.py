"""Answers the page's "What if" section: the cluster without one zone, or without one node."""

from functools import partial
from math import inf

import msgspec
from msgspec.structs import replace

from webhook.api.errors import BallastError, InvalidInput
from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.settings import DEFAULTS
from webhook.cluster.view import ClusterView
from webhook.dashboard.background import BackgroundAnswers
from webhook.dashboard.rows import Rows, outcome_rows
from webhook.dashboard.source import ClusterSource
from webhook.reports.installation import installation_of
from webhook.reports.whatif.answer import Answer, WorkloadOutcome
from webhook.reports.whatif.assessment import assess, at_rest, kinds_read
from webhook.reports.whatif.disruptions import Disruption, losses

# An answer is reused for this many times as long as it took to work out.
_REST = 10


class WhatIfQuestion(msgspec.Struct, frozen=True):
    zone: str = ""
    node: str = ""
    assume: str = ""  # "stock" or "ballast". Any other value asks about the cluster as it is.


class WhatIfReply(msgspec.Struct, rename="camel", omit_defaults=True):
    """A reply with neither an answer nor an error means that the work is still going on."""

    error: str = ""
    answer: Answer | None = None  # Its scenario lists no workloads, since the next two fields do.
    workloads: Rows[WorkloadOutcome] | None = None
    down: Rows[WorkloadOutcome] | None = None  # The workloads that go down.
    age_seconds: int = 0


class WhatIfAnswers:
    def __init__(self, source: ClusterSource) -> None:
        self._is_saved = source.is_saved
        self._answers = BackgroundAnswers(
            partial(_answer, source), inf if self._is_saved else _REST
        )

    def get(self, question: WhatIfQuestion, search: str) -> WhatIfReply:
        try:
            latest = self._answers.get(question)
        except BallastError as error:
            return WhatIfReply(error=str(error))
        if latest is None:
            return WhatIfReply()
        [scenario] = latest.answer.scenarios
        outcomes = [each for each in scenario.workloads if each.is_worth_showing]
        return WhatIfReply(
            answer=replace(latest.answer, scenarios=[replace(scenario, workloads=[])]),
            workloads=outcome_rows(outcomes, search),
            down=outcome_rows([each for each in outcomes if each.goes_down], search),
            age_seconds=0 if self._is_saved else latest.age_seconds,
        )


def _answer(source: ClusterSource, question: WhatIfQuestion) -> Answer:
    view = at_rest(source.view())
    wanted = kinds_read(is_drain=False, is_stock=question.assume == "stock")
    view.unseen = [kind for kind in view.unseen if kind in wanted]
    assumed = {"stock": None, "ballast": DEFAULTS}
    ballast = assumed[question.assume] if question.assume in assumed else installation_of(view)
    view.inadmissible = source.inadmissible(view)
    return assess(view, [_loss(view, question)], ballast)


def _loss(view: ClusterView, question: WhatIfQuestion) -> Disruption:
    if not question.node:
        return losses(view.nodes, f"{ZONE}={question.zone}")[0]
    if view.nodes.get(question.node) is None:
        raise InvalidInput(f"there is no node {question.node[:300]!r}")
    return Disruption(question.node, (question.node,), key=HOSTNAME)
