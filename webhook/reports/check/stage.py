"""Starts pods with all that acts on them in a cluster: Ballast, preemption and node autoscalers."""

from msgspec.structs import replace

from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.rollouts.stage import Setback, Stage
from webhook.reports.whatif.displacement import replacement_of
from webhook.reports.whatif.disruptions import Disruption
from webhook.reports.whatif.node_sources import NodeSources
from webhook.reports.whatif.recovery import REFUSED, as_seen_by, ask_ballast, uid_for
from webhook.reports.whatif.scale_up import waits_for_a_policy
from webhook.scheduling import evaluate
from webhook.scheduling.simulation import preempt
from webhook.spread.decisions import Decision


class FullStage(Stage):
    def __init__(self, view: ClusterView, settings: Settings | None) -> None:
        super().__init__(as_seen_by(view, settings))
        self.settings = settings
        self.victims: list[PodRecord] = []  # The preempted pods that are not yet replaced.

    def decision(self, pod: PodRecord) -> Decision | None:
        return ask_ballast(self.view, pod, self.settings)

    def force(self, pod: PodRecord) -> PodRecord | Setback:
        """Preempt other pods, or else add a node. No node is added for a DaemonSet's pod."""
        if (made_room := preempt(self.view, pod)) is None:
            can_grow = self.view.autoscalers.is_present and not pod.identity.belongs_to_node
            return self._on_a_new_node(pod) if can_grow else Setback(pod)
        for victim in made_room[1]:
            self._charge(victim, -1)
        self.victims += (each for each in made_room[1] if not each.terminating)
        return self._settle(made_room[0])

    def leave_pending(self, pod: PodRecord) -> None:
        self.view.add_pod(replace(pod, uid=uid_for(pod), ready=False, wait=REFUSED))
        self._charge(pod, +1)

    def replace_victims(self) -> list[Setback]:
        """Replace the preempted pods. Returns the replacements that do not run."""
        lost = []
        while self.victims:
            victim = self.victims.pop()
            pod = replace(replacement_of(victim), ready=victim.ready)
            if (owner := pod.identity.owner) is None or pod.identity.belongs_to_node:
                cause = f"{victim.name} is preempted, and cannot run elsewhere"
                lost.append(Setback(pod, cause, "lower the new pods' priority", is_created=False))
                continue
            siblings = list(self.view.pods.owned_by(pod.namespace, owner))
            if isinstance(result := self.start(pod, siblings), Setback):
                lost.append(result)
        return lost

    def _on_a_new_node(self, pod: PodRecord) -> PodRecord | Setback:
        """Bind the pod to the smallest node that an autoscaler could add for it."""
        view, sources = self.view, NodeSources(self.view, Disruption("", (), is_drain=True))
        options = [] if waits_for_a_policy(view, pod) else sources.options_for(pod)
        refusal = None
        for option in sorted(options, key=lambda o: sources.node(o.like).allocatable.get("cpu", 0)):
            name, trial = f"{option.like.partition('+')[0]}+{len(view.nodes.row_of)}", view.fork()
            sources.add_to(trial, option, name)
            if evaluate(trial, pod).passing()[trial.nodes.row_of[name]]:
                if refusal := sources.refusal(option):
                    continue
                sources.take(option)
                sources.add_to(view, option, name)
                view.autoscalers = sources.autoscalers
                return self.bind(pod, view.nodes.row_of[name])
        return Setback(pod, refusal or "", "let the autoscaler add more nodes, or request less")
