"""The whole answer of `ballast whatif reserve`."""

from functools import partial

from webhook.cluster.autoscalers import could_hide_a_failure
from webhook.cluster.view import ClusterView
from webhook.kube.isolation import ObjectName
from webhook.planner.catalog import Catalog
from webhook.reports.faults import despite_faults, ignored_policies
from webhook.reports.installation import FoundInstallation
from webhook.reports.reserve.answer import ReserveAnswer, answer_of
from webhook.reports.reserve.costs import Prices, savings
from webhook.reports.reserve.sizing import size_reserve
from webhook.reports.reserve.trials import Selects
from webhook.reports.whatif.assessment import unreadable_kinds

_ASSUMPTIONS = (
    "A loss is covered if the protected pods find a node in every order of scheduling.",
    "A new node is like one of the commonest size that its domain has.",
    "Pods that are Pending today are left out.",
)


def ask(
    view: ClusterView, key: str, selects: Selects, ballast: FoundInstallation, catalog: Catalog
) -> ReserveAnswer:
    size, prices = partial(size_reserve, key=key, selects=selects, ballast=ballast), Prices(catalog)

    def work_out(view: ClusterView) -> ReserveAnswer:
        answer = answer_of(reserve := size(view))
        answer.monthly_cost = prices.of_room(reserve)
        answer.monthly_cost_of_new_nodes = prices.of_new_nodes(reserve)
        answer.savings = list(savings(view, reserve, size, prices))
        return answer

    answer = despite_faults(view, ObjectName("Reserve", "", key), work_out)
    answer.unreadable = unreadable_kinds(view, is_stock=ballast.settings is None)
    answer.skipped = view.skipped.failures
    answer.covered &= not (answer.unreadable or could_hide_a_failure(answer.skipped))
    answer.assumptions = [ballast.note, *_ASSUMPTIONS, *ignored_policies(view)]
    return answer
