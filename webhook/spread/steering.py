"""Whether Ballast steers a workload, and what to change if it does not."""

from typing import NamedTuple

from webhook.api.annotations import ALLOW_PIN, IGNORE
from webhook.api.settings import DEFAULTS, Mode, Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.spread.deciding import decide_again
from webhook.spread.decisions import Reason
from webhook.spread.rules import rules_for
from webhook.spread.scope import is_served

_ADD_ROOM = "add nodes, or lower its requests"
_ADVICE = {
    Reason.NOTHING_TO_SPREAD: "select it with a SpreadPolicy, or with a NamespacedSpreadPolicy",
    Reason.NOT_SELECTED: "ask whoever runs Ballast to turn it on for this workload",
    Reason.GATED: "nothing; the scheduler alone places gated pods",
    Reason.OTHER_SCHEDULER: "if it filters as the default one does, list it in --scheduler-name",
    Reason.OPTED_OUT: f"remove {IGNORE} from its pods and its namespace",
    Reason.NOT_OPTED_IN: f"if its operator accepts a new nodeSelector, set {ALLOW_PIN}=true",
    Reason.REPLACED: f"make the owner ignore nodeSelector, or set {IGNORE}=true",
    Reason.REFUSED: "allow the topology key in the admission rule that checks node selectors",
    Reason.OFF: "set Ballast's mode to Enforce",
    Reason.AUDITED: "set the mode to Enforce, in Ballast and in the SpreadPolicy",
    Reason.STALE: "run `ballast doctor`",
    Reason.NO_GAIN: "run two replicas or more, on nodes in two domains or more",
    Reason.UNMODELLED: "`ballast explain` names the field or the rule",
    Reason.SHARED_CLAIM: "give each pod devices of its own, from a ResourceClaimTemplate",
    Reason.UNKNOWN_VOLUME: "use a StorageClass with volumeBindingMode WaitForFirstConsumer",
    Reason.NOT_RESCUABLE: "give it a DoNotSchedule constraint, and room in every domain",
    Reason.WOULD_PREEMPT: f"{_ADD_ROOM}, or set preemptionPolicy Never",
    Reason.BREAKS_REAPPLY: "run the pods from a Deployment or a StatefulSet",
    Reason.UNCHECKABLE: "make the constraint ScheduleAnyway, or give a policy its `domains`",
    Reason.WOULD_BEND: _ADD_ROOM,
    Reason.NO_DOMAIN: "check the topology key and the domains; `ballast explain` lists each",
    Reason.NO_ROOM: _ADD_ROOM,
    Reason.RESCUED: "read the Rescued Events in its namespace",
    Reason.MAY_FILL: _ADD_ROOM,
    Reason.QUOTA: "raise the ResourceQuota of its namespace",
    Reason.FAILING: "read the FailedCreate Events in its namespace",
    Reason.TOO_LARGE: "give its pods fewer labels, constraints or annotations",
    Reason.HAS_NODE: "remove nodeName from its pod template",
}
_PASSES = "nothing; the cause lasts only a moment, so ask again"


class Steering(NamedTuple):
    """What would happen to a workload's next pod."""

    steered: bool
    reason: Reason

    @property
    def advice(self) -> str | None:
        """What to change so that the workload's pods get a pin."""
        return None if self.steered else _ADVICE.get(self.reason, _PASSES)


def steering_of(fork: ClusterView, pod: PodRecord, settings: Settings = DEFAULTS) -> Steering:
    """Whether the replacement of this pod would be steered. The fork is left as it was."""
    decision = decide_again(fork, pod, settings)
    if decision.reason is Reason.OPTED_OUT:
        return Steering(False, decision.reason)
    if not is_served(fork, pod, settings):
        return Steering(False, Reason.NOT_SELECTED)
    if not decision.steered_to:
        return Steering(False, decision.reason)
    if settings.mode is Mode.OFF:
        return Steering(False, Reason.OFF)
    if settings.mode is Mode.AUDIT or all(rule.audited for rule in rules_for(fork, pod)):
        return Steering(False, Reason.AUDITED)
    return Steering(True, decision.reason)
