"""The one loop that moves pods, for balance and for drains, while this replica leads."""

from webhook.api.settings import Mode, Settings
from webhook.cluster.kinds import FOR_REBALANCING
from webhook.cluster.live import LiveView
from webhook.kube.client import Client
from webhook.spread.drains.following import DrainFollower
from webhook.spread.drains.starting import DrainStarter
from webhook.spread.rebalancing import events
from webhook.spread.rebalancing.finishing import Finisher
from webhook.spread.rebalancing.halts import HaltCheck
from webhook.spread.rebalancing.pacing import Pacing
from webhook.spread.rebalancing.starting import Starter
from webhook.spread.rebalancing.survey import SkewSurvey
from webhook.spread.rebalancing.undo_right import UndoRight

PERIOD = 0.1


class Rebalancer:
    def __init__(self, client: Client, live: LiveView, settings: Settings) -> None:
        self._live, self._settings = live, settings
        self._pacing, announcer = Pacing(), events.Announcer(client)
        self._finisher = Finisher(client, live, settings, self._pacing, announcer)
        self._survey = SkewSurvey(live, settings, self._pacing, announcer)
        self._undo_right = UndoRight(client, settings)
        self._starter = Starter(client, live, settings, self._pacing, announcer, self._undo_right)
        self._drain_follower = DrainFollower(live, settings, announcer)
        self._drain_starter = DrainStarter(client, live, announcer, self._undo_right)
        self.halts = HaltCheck(client, live, settings)

    def pause(self) -> None:
        """Ballast may miss a node's failure during a pause, so every wait begins again."""
        self._pacing.forget_nodes()
        self._survey.pause()
        self.halts.pause()
        self._undo_right.forget()
        events.RELEASED.set(0)
        events.HELD.set(0)

    def step(self) -> None:
        if self._settings.holds_evictions:
            self._drain_follower.step()
            self._drain_starter.step()
        self._finisher.step()
        with self._live as view:
            has_moves = any(not pod.terminating for pod in view.pods.released.values())
        self._undo_right.step(self._live.clock(), has_moves=has_moves)
        if Mode.OFF in (self._settings.rebalance, self._settings.mode):
            return
        with self._live as view:
            nodes = None if self._pacing.has_seen(view.nodes) else view.nodes.records.copy()
        if nodes is not None:
            self._pacing.see_nodes(nodes, self._live.clock())
        if (halt := self.halts.step(has_moves_due=bool(self._survey.due))) is None:
            self._starter.step(self._survey.due)
        if self._live.is_current(FOR_REBALANCING):
            self._survey.step(halt)
