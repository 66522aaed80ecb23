"""A finding before it is known to be new or old, with what it takes to tell."""

from collections.abc import Iterable
from typing import NamedTuple

from webhook.kube.isolation import ObjectName
from webhook.reports.check.verdict import CheckRule
from webhook.reports.whatif.disruptions import Disruption


class Gravity(NamedTuple):
    short: int = 1  # How many pods it lacks of what must run or serve.
    unrecovered: int = 0
    recovered: int = 0  # The pods that run in the end.
    zones: int = 0  # How many would each cause this.

    def exceeds(self, before: "Gravity") -> bool:
        """Another size changes each count. It is worse if fewer run, and a smaller share too."""
        is_smaller_share = self.unrecovered * before.recovered > before.unrecovered * self.recovered
        is_emptier = self.recovered < before.recovered and is_smaller_share
        if self.short > before.short or is_emptier or (self.unrecovered and not before.unrecovered):
            return True
        return self[:2] == before[:2] and self.zones > before.zones


class Flaw(NamedTuple):
    rule: CheckRule
    about: ObjectName
    message: str
    remedy: str = ""
    gravity: Gravity = Gravity()
    fails: bool = True  # Otherwise it is a warning.
    is_certainly_new: bool = False
    variant: str = ""  # Tells apart several flaws of one rule in one object.
    disruption: Disruption | None = None  # In which what-if can look for a remedy.
    likewise: tuple[Disruption, ...] = ()  # Others that cause it.

    @property
    def id(self) -> str:
        kind, namespace, name = self.about
        return "/".join(filter(None, (self.rule, namespace, kind, name, self.variant)))


def by_id(flaws: Iterable[Flaw]) -> dict[str, Flaw]:
    """Of several with one id, the first."""
    found: dict[str, Flaw] = {}
    for each in flaws:
        found.setdefault(each.id, each)
    return found
