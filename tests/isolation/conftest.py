from math import inf

import pytest

from tests.isolation.loading import standing_still
from webhook.kube.resources import DAEMON_SETS
from webhook.runtime.pace import Pace
from webhook.spread.controllers import costs
from webhook.spread.rebalancing import survey


@pytest.fixture(autouse=True)
def _no_rest(monkeypatch):
    """Each step of a loop does a whole pass, however slow the machine is."""
    monkeypatch.setattr(Pace, "is_resting", False)
    monkeypatch.setattr(survey, "_LONGEST_REST", 0)
    monkeypatch.setattr(survey, "_STEP_TIME", inf)
    monkeypatch.setattr(costs, "_BUDGET", inf)


@pytest.fixture
def still(cluster):
    """A cluster in which only the test and Ballast change anything."""
    with standing_still(cluster.sandbox):
        yield cluster
        # `plan --cluster` in a later test would count them before their namespace has gone.
        cluster.client.request("DELETE", DAEMON_SETS.path(cluster.namespace))
