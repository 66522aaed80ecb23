"""A fork on which controllers start and stop pods, as admission and the scheduler allow."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from webhook.api.settings import Settings
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.reports.check.provisioning import provision, unobtainable
from webhook.reports.whatif.displacement import replacement_of
from webhook.reports.whatif.disruptions import Disruption
from webhook.reports.whatif.node_sources import NodeSources
from webhook.reports.whatif.recovery import REFUSED, as_seen_by, ask_ballast, uid_for
from webhook.reports.whatif.scale_up import waits_for_a_policy
from webhook.scheduling import devices, evaluate
from webhook.scheduling.scoring import likeliest_row
from webhook.scheduling.simulation import preempt
from webhook.spread.decisions import Decision


class Setback(NamedTuple):
    """Why a pod does not run."""

    pod: PodRecord
    cause: str = ""  # Empty if the scheduler finds it no node.
    remedy: str = ""
    is_created: bool = True


class Stage:
    def __init__(self, view: ClusterView, settings: Settings | None) -> None:
        self.view, self.settings = as_seen_by(view, settings).fork(), settings
        self.victims: list[PodRecord] = []  # Preempted, and not yet replaced.

    def decision(self, pod: PodRecord) -> Decision | None:
        """None if Ballast would not be asked."""
        return ask_ballast(self.view, pod, self.settings)

    def start(self, pod: PodRecord, siblings: Sequence[PodRecord] = ()) -> PodRecord | Setback:
        """The pod on its node. One that cannot run is not added to the view."""
        view = self.view
        if setback := self.refusal(pod):
            return setback
        if decision := self.decision(pod):
            pod = replace(pod, pin=decision.labels, preferred=decision.preferred)
        if (passing := evaluate(view, pod).passing()).any():
            rows = [view.nodes.row_of[e.node] for e in siblings if e.node in view.nodes.row_of]
            return self.bind(pod, likeliest_row(view.nodes, pod, passing, rows))
        if isinstance(result := self.force(pod), Setback) and view.autoscalers.is_present:
            return self._on_a_new_node(pod)
        return result

    def refusal(self, pod: PodRecord) -> Setback | None:
        for name, quota in self.view.quotas.get(pod.namespace, {}).items():
            if quota.room_for(pod) == 0:
                cause, remedy = f"ResourceQuota {name} is used up", f"raise ResourceQuota {name}"
                return Setback(pod, cause, remedy, is_created=False)
        if cause := unobtainable(self.view, pod):
            return Setback(pod, cause, "create the claim, its class or its volume")
        return None

    def bind(self, pod: PodRecord, row: int | np.intp) -> PodRecord:
        bound = replace(pod, uid=uid_for(pod), node=self.view.nodes.names[row])
        self.view.add_pod(bound)
        devices.allocate(self.view, bound)
        return self._settle(bound)

    def force(self, pod: PodRecord) -> PodRecord | Setback:
        """Preempt for a pod that no node has room for."""
        if (made_room := preempt(self.view, pod)) is None:
            return Setback(pod)
        for victim in made_room[1]:
            self._charge(victim, -1)
        self.victims += (each for each in made_room[1] if not each.terminating)
        return self._settle(made_room[0])

    def stop(self, pod: PodRecord) -> None:
        if self.view.pods.get(pod.namespace, pod.name):
            self.view.remove_pod(pod.namespace, pod.name)
            self._charge(pod, -1)

    def leave_pending(self, pod: PodRecord) -> None:
        self.view.add_pod(replace(pod, uid=uid_for(pod), ready=False, wait=REFUSED))
        self._charge(pod, +1)

    def replace_victims(self) -> list[Setback]:
        """Returns those that do not come back."""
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
        """The smallest that an autoscaler could add, and that would take the pod."""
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

    def _settle(self, pod: PodRecord) -> PodRecord:
        provision(self.view, pod)
        self._charge(pod, +1)
        return pod

    def _charge(self, pod: PodRecord, sign: int) -> None:
        quotas = self.view.quotas
        for name, quota in [*quotas.get(pod.namespace, {}).items()]:
            quotas.store(pod.namespace, name, quota.charged([pod], sign))
