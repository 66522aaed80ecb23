"""When a limit runs out, and the warning that has to come first."""

import math
from typing import NamedTuple

from webhook.api.timestamps import format_timestamp
from webhook.culling.clocks import GivenWarning, warning_id
from webhook.culling.reasons import StopRule
from webhook.culling.settings import DEFAULT_WARNING_TIME, CullSettings, format_limit

_WHAT = {StopRule.IDLE: "idle", StopRule.MAX_AGE: "running", StopRule.NOT_READY: "not ready"}


class Deadline(NamedTuple):
    rule: StopRule
    since: float
    limit: float

    @property
    def at(self) -> float:
        return self.since + self.limit

    @property
    def id(self) -> str:
        return warning_id(self.rule, format_timestamp(self.since), format_limit(self.limit))

    def __str__(self) -> str:
        since = format_timestamp(self.since)
        return f"{_WHAT[self.rule]} since {since}, limit {format_limit(self.limit)}"


def warn(
    deadline: Deadline, given: GivenWarning | None, settings: CullSettings, now: float
) -> tuple[GivenWarning | None, float]:
    """The warning that stands now, if one is due, and the earliest time for the stop.

    A warning speaks of one deadline. After new work, or under another limit, it is given again.
    """
    if settings.warning_time == 0:
        return None, deadline.at
    if given and given.id == deadline.id:
        warned_at = given.at
    elif now >= warning_starts(deadline, settings):
        warned_at = now
    else:
        return None, deadline.at
    stop_at = _stop_time(deadline, warned_at, settings)
    text = f"Will be stopped at {format_timestamp(stop_at)}: {deadline}"
    return GivenWarning(deadline.id, warned_at, text), stop_at


def warning_starts(deadline: Deadline, settings: CullSettings) -> float:
    return deadline.at - _lead(deadline, settings)


def _lead(deadline: Deadline, settings: CullSettings) -> float:
    """Never more than half the limit, or a notebook would be warned between two cells."""
    return min(settings.warning_time or DEFAULT_WARNING_TIME, deadline.limit / 2)


def _stop_time(deadline: Deadline, warned_at: float, settings: CullSettings) -> float:
    """In whole seconds, as it is announced. A late warning moves the stop, and is not cut short."""
    period = _lead(deadline, settings)
    if warned_at >= deadline.at:
        period = settings.warning_time or period
    return math.ceil(max(deadline.at, warned_at + period))
