"""How `ballast doctor` learns that a scheduler calls the extender.

A scheduler skips an ignorable extender in silence, so the only proof is a refusal that it reports.
The extender refuses every node to a pod with this annotation, giving this answer.
"""

PROBE_ANNOTATION = "kubeballast.io/probe"
PROBE_ANSWER = "Ballast answered the probe"
