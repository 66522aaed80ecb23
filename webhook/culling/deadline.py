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
    """The current warning, if one is due, and the earliest time at which the notebook may stop.

    A warning is about one deadline. If new work or another limit moves the deadline, the notebook
    is warned again.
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
    """How long before the deadline the warning comes.

    It is at most half the limit. Otherwise a notebook could be warned in the pause between cells.
    """
    return min(settings.warning_time or DEFAULT_WARNING_TIME, deadline.limit / 2)


def _stop_time(deadline: Deadline, warned_at: float, settings: CullSettings) -> float:
    """The time of the stop, in whole seconds as it is announced.

    If the warning came late, the stop moves later too, so the owner still gets the full notice.
    """
    period = _lead(deadline, settings)
    if warned_at >= deadline.at:
        period = settings.warning_time or period
    return math.ceil(max(deadline.at, warned_at + period))
