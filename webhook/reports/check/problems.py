"""A problem that a simulation has found. It becomes a new finding, an old one or a warning."""

from collections.abc import Iterable
from typing import NamedTuple

from webhook.kube.isolation import ObjectName
from webhook.reports.check.verdict import CheckRule
from webhook.reports.whatif.disruptions import Disruption


class Severity(NamedTuple):
    short: int = 1  # How many pods the workload lacks, of those that must run or serve.
    unrecovered: int = 0
    recovered: int = 0  # How many pods run in the end.
    zones: int = 0  # How many zones would each cause the problem if they were lost.

    def exceeds(self, before: "Severity") -> bool:
        """Whether the problem is worse than it was before the change.

        A change of replicas changes every count. So recovery is worse only if fewer pods run in the
        end, and those pods are also a smaller share of the workload.
        """
        is_smaller_share = self.unrecovered * before.recovered > before.unrecovered * self.recovered
        is_emptier = self.recovered < before.recovered and is_smaller_share
        if self.short > before.short or is_emptier or (self.unrecovered and not before.unrecovered):
            return True
        return self[:2] == before[:2] and self.zones > before.zones


class Problem(NamedTuple):
    rule: CheckRule
    about: ObjectName
    message: str
    remedy: str = ""
    severity: Severity = Severity()
    fails: bool = True  # False for a warning.
    is_certainly_new: bool = False
    variant: str = ""  # This tells apart several problems of one rule in one object.
    disruption: Disruption | None = None  # What-if can seek a remedy in this disruption.
    other_disruptions: tuple[Disruption, ...] = ()  # The other disruptions that cause the problem.
    has_several_remedies: bool = False  # The remedy differs from one disruption to another.

    @property
    def id(self) -> str:
        kind, namespace, name = self.about
        return "/".join(filter(None, (self.rule, namespace, kind, name, self.variant)))


def by_id(problems: Iterable[Problem]) -> dict[str, Problem]:
    """If several problems have the same id, the first is kept."""
    found: dict[str, Problem] = {}
    for each in problems:
        found.setdefault(each.id, each)
    return found
