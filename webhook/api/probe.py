"""How `ballast doctor` learns that Ballast is called, since both callers skip it in silence.

The extender refuses every node to a pod with this annotation, giving this answer. The webhook, in
any mode, writes a ProbeAnswer into that annotation of a dry-run pod.
"""

from webhook.api.objects import Fields
from webhook.api.settings import Mode

PROBE_ANNOTATION = "kubeballast.io/probe"
PROBE_ANSWER = "Ballast answered the probe"


class ProbeAnswer(Fields):
    mode: Mode
    schedulers: list[str]
    rebalance: Mode = Mode.AUDIT
