"""One `ballast serve` process: how its parts are joined, started and stopped."""

import logging
from dataclasses import dataclass
from functools import partial

from prometheus_client import REGISTRY

from webhook.api.names import Names
from webhook.api.settings import Settings
from webhook.api.webhook_entries import NOTICE_POLICY, VALIDATE_EVICTION
from webhook.capacity import controllers as capacity
from webhook.capacity.controllers import guard_switch
from webhook.cluster.kinds import ESSENTIAL, FOR_CAPACITY, Kind
from webhook.cluster.sync import ClusterSync
from webhook.kube.client import Client
from webhook.kube.lease import Lease
from webhook.reports import cluster_info
from webhook.reports.reserve.controller import Reserves
from webhook.reports.whatif import gauges as zone_loss
from webhook.runtime import certificates
from webhook.runtime.credentials import CallerCredentials
from webhook.runtime.interpreter import tune_interpreter
from webhook.runtime.leader import Election
from webhook.runtime.supervisor import Supervisor
from webhook.server import narrowing, new_workloads, succession
from webhook.server.address import Address
from webhook.server.dispatch import Dispatcher, Route
from webhook.server.evictions import EvictionGuard
from webhook.server.extender import Extender, fail_open
from webhook.server.forward import Forwarder
from webhook.server.gate import CallerCheck, Gate, OpenGate
from webhook.server.limits import EXTENDER_ARGS, PREEMPTION_ARGS, REVIEW
from webhook.server.mutate import Mutator
from webhook.server.ops import OpsServer
from webhook.server.refused_callers import RefusedCallers
from webhook.server.report_access import ReportAccess
from webhook.server.review import admit_unchanged
from webhook.server.routes import App
from webhook.server.runner import HttpServer
from webhook.spread import controllers as spread

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidacy:
    """Where the Lease is, and where the other replicas reach this one."""

    namespace: str
    name: str
    address: Address


def application(
    mutator: Mutator, extender: Extender, dispatcher: Dispatcher, gate: OpenGate, *more: Route
) -> App:
    routes = [Route("/mutate", REVIEW.size, mutator.handle, admit_unchanged)] + [
        Route(path, limit.size, decide, partial(fail_open, path))
        for path, limit, decide in (
            ("/validate-binding", REVIEW, extender.validate_binding),
            ("/filter", EXTENDER_ARGS, extender.filter),
            ("/prioritize", EXTENDER_ARGS, extender.prioritize),
            ("/preempt", PREEMPTION_ARGS, extender.preempt),
        )
    ]
    return App([*routes, *more], dispatcher, extender.cluster_report, gate)


class ServeProcess:
    """Making one takes its ports, so that a port in use is reported before anything starts."""

    def __init__(
        self,
        client: Client,
        settings: Settings,
        tls: certificates.Source,
        *,
        callers: CallerCheck,
        listen: Address,
        ops_listen: Address,
        candidacy: Candidacy | None,
        drain: float,
    ) -> None:
        self._client, self._settings, self._tls = client, settings, tls
        self._sync = ClusterSync(client)
        self._live = self._sync.live
        self._supervisor = Supervisor()
        self._election = self._stand(candidacy) if candidacy else None
        self._has_been_ready = False
        self._callers, home = callers, (settings.namespace, Names(settings.name))
        self._edits_configurations = callers is not CallerCheck.NONE  # Not in a run on one machine.
        self._credentials = CallerCredentials(client, tls.keychain, *home)
        self._refusals = RefusedCallers(client, *home)
        gate = OpenGate(tls.keychain)
        if callers is CallerCheck.CREDENTIALS:
            gate = Gate(tls.keychain, self._credentials, ReportAccess(client), self._refusals)
        forwarder = Forwarder(tls.keychain, lambda: self._credentials.token_in_use)
        self._dispatcher = Dispatcher(self._election, forwarder)
        self._condition = narrowing.MatchCondition(client, settings)
        notice = Route(
            NOTICE_POLICY,
            REVIEW.size,
            self._condition.admit_policy,
            admit_unchanged,
            needs_leader=False,
        )
        guard = EvictionGuard(self._live, settings)
        more = [Route(VALIDATE_EVICTION, REVIEW.size, guard.handle, guard.handle_without_a_leader)]
        more += [notice] if self._edits_configurations else []
        mutator, extender = Mutator(self._live, settings), Extender(self._live, settings)
        for kind in new_workloads.KINDS:
            self._sync.watches[kind].on_created = mutator.new_workloads.see
        app = application(mutator, extender, self._dispatcher, gate, *more)
        self._http = HttpServer(
            app,
            listen.listen(),
            handshake=gate.handshake,
            drain=drain,
            on_drain=self._election.hand_over if self._election else lambda drain: None,
        )
        self._ops = OpsServer(ops_listen, health=self._unhealthy, readiness=self._unready)
        self._addresses = {"tls": str(listen), "ops": str(ops_listen)}

    def run(self) -> None:
        log.info(
            "listening",
            extra=self._addresses | {"mode": self._settings.mode, "callers": self._callers},
        )
        tune_interpreter()
        supervisor = self._supervisor
        supervisor.every("certificates", certificates.PERIOD, self._keep_secrets)
        supervisor.every("refusals", 1.0, self._refusals.report)
        self._sync.start(supervisor)
        if self._election:
            supervisor.spawn("leader", self._election.run)
        for loops in (spread, capacity):
            REGISTRY.register(loops.collector(self._live))
            loops.start(supervisor, self._client, self._live, self._settings, self._leads)
        guard = guard_switch.GuardSwitch(self._client, self._live, self._settings)
        if self._edits_configurations:
            narrower = narrowing.Narrower(self._condition, self._live, self._settings)
            self._sync.watches[Kind.PODS].on_created = narrower.see_new
            supervisor.every_while(
                self._leads, "narrowing", narrowing.PERIOD, narrower.step, narrower.pause
            )
            supervisor.every_while(
                self._knows_policies, "guard", guard_switch.PERIOD, guard.step, guard.pause
            )
        infos = cluster_info.ClusterInfos(self._client, self._live)
        supervisor.every_while(self._may_report, "cluster-info", cluster_info.PERIOD, infos.step)
        zones = zone_loss.ZoneLossGauges(self._live, self._settings)
        supervisor.every_while(self._may_judge, "whatif", zone_loss.PERIOD, zones.step, zones.pause)
        Reserves(self._client, self._live, self._settings).start(supervisor, self._may_judge)
        try:
            with self._ops:
                self._http.run()
        finally:
            supervisor.stop()
            if self._election:
                self._election.resign()
            guard.restore()
            if self._edits_configurations:
                self._condition.widen()
            if not succession.has_successor(self._election, self._live):
                succession.end_moves(self._client, self._live, self._settings, supervisor)
        log.info("stopped")

    def _keep_secrets(self) -> None:
        """One after the other, since both write to the webhook configurations."""
        if self._edits_configurations:
            if not self._credentials.ready:  # A policy may have been stored while nobody listened.
                self._condition.widen()
            self._credentials.step()
        self._tls.step()

    def _stand(self, candidacy: Candidacy) -> Election:
        lease = Lease(self._client, candidacy.namespace, candidacy.name)
        return Election(
            lease,
            str(candidacy.address),
            eligible=self._can_lead,
            finish=lambda: succession.finish(self._live, lambda: self._dispatcher.idle),
            on_takeover=partial(succession.take_over, self._live, self._sync.watches[Kind.PODS]),
        )

    def _can_lead(self) -> bool:
        return (
            self._live.is_current(ESSENTIAL) and self._tls.has_certificate and self._knows_callers()
        )

    def _knows_callers(self) -> bool:
        return self._callers is not CallerCheck.CREDENTIALS or self._credentials.ready

    def _leads(self) -> bool:
        """Background loops write only while this replica decides."""
        return self._election is None or self._election.leading

    def _knows_policies(self) -> bool:
        return self._leads() and self._live.is_current(FOR_CAPACITY)

    def _may_report(self) -> bool:
        return self._leads() and self._live.is_current(FOR_CAPACITY | {Kind.CLUSTER_INFOS})

    def _may_judge(self) -> bool:
        return self._leads() and self._live.is_current(zone_loss.NEEDS)

    def _unhealthy(self) -> str | None:
        if not self._supervisor.healthy:
            return "a background loop has died"
        return "the accept loop is stuck" if self._http.stuck else None

    def _unready(self) -> str | None:
        """Once ready, ready until shutdown. A stale replica still answers, by failing open,
        and an API server outage must not take every replica out of the Service.
        """
        if self._http.draining:
            return "shutting down"
        if self._has_been_ready:
            return None
        if not self._sync.ready:
            return self._sync.problem or "reading the cluster"
        if not self._tls.has_certificate:
            return self._tls.problem or "waiting for a certificate"
        if not self._knows_callers():
            return self._credentials.problem or "waiting for the callers' credentials"
        if self._election and not self._election.decided:
            return self._election.problem or "waiting for a leader"
        with self._live as view:
            if view.clock() < view.settles_at:
                return "taking over from another replica"
        self._has_been_ready = True
        return None
