import msgspec

from tests.support.builders import World, replica
from webhook.reports.explain import explain
from webhook.reports.fit import fit
from webhook.reports.rebalance import rebalance_plan
from webhook.reports.report import build_report
from webhook.reports.whatif.assessment import assess
from webhook.reports.whatif.disruptions import losses
from webhook.sandbox.objects import ZONE


def test_each_answer_names_an_invalid_spread_policy_that_it_ignores():
    world = World(a=1, b=1)
    world.add_policy("odd", fallbackAfter="soon")
    view, pod = world.view, world.see(replica(), "a-0")
    for answer in (
        build_report(view),
        fit(view, pod.replacement()),
        explain(view, pod),
        rebalance_plan(view, world.settings, None),
        assess(view, losses(view.nodes, ZONE), world.settings),
    ):
        assert b"SpreadPolicy odd" in msgspec.json.encode(answer), type(answer)
