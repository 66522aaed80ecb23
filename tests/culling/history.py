"""One notebook under the pure judgement, on a clock that the test moves."""

import msgspec

from webhook.culling.changes import patched, record_verdict
from webhook.culling.clocks import Clocks, recall
from webhook.culling.evidence import (
    Activity,
    Evidence,
    NotebookProblem,
    PodUsage,
    ProblemCause,
    Server,
)
from webhook.culling.limits import limits_for
from webhook.culling.notebook import Notebook, Ref
from webhook.culling.settings import CullSettings
from webhook.culling.verdict import judge

MINUTE, HOUR, DAY = 60, 3600, 86400
START = 1_800_000_000


def jupyter(**fields):
    return Activity(Server.JUPYTER, **fields)


def failing(cause=ProblemCause.FORBIDDEN):
    return Activity(problem=NotebookProblem(cause, "no"))


class History:
    def __init__(self, annotations=None, **settings):
        self.settings = CullSettings(**{"idle_time": HOUR, "warning_time": 0} | settings)
        self.notebook = Notebook(Ref("team", "nb"), annotations=annotations or {}, created=START)
        self.last = None
        self.writes = 0
        self.events = []

    def check(self, elapsed, activity, pod=None, **usage):
        """Check it `elapsed` seconds after START, apply the change, and return its state."""
        now, notebook = START + elapsed, msgspec.structs.replace(self.notebook, pod=pod)
        clocks = recall(notebook, Clocks(self.last and self.last.clocks.worked), now)
        limits = limits_for(notebook, self.settings)
        evidence = Evidence(activity, PodUsage(**usage))
        verdict = judge(notebook, evidence, clocks, limits, self.settings, now)
        patch, notices = record_verdict(notebook, verdict, self.last, now)
        self.notebook = msgspec.structs.replace(
            notebook, annotations=patched(notebook.annotations, patch)
        )
        self.last = verdict
        self.writes += bool(patch)
        self.events += [notice.reason for notice in notices]
        return verdict.state

    def restart_culler(self):
        self.last = None
