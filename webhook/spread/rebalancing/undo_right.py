"""Keeps the right to undo a move for as long as one is in progress.

Taking an installation out of Enforce mode removes its right to patch pods at once. So before a move
Ballast copies that right into a ClusterRole whose rules no manifest sets, and afterwards it empties
that role. The API server lets it write only rights that it already has.
"""

from contextlib import suppress
from math import inf

from webhook.api.settings import Settings
from webhook.kube import access
from webhook.kube.client import Client, NotFound
from webhook.kube.isolation import Isolation, ObjectName
from webhook.kube.resources import PODS, Resource
from webhook.spread.rebalancing.writes import list_released

_RBAC = "rbac.authorization.k8s.io"
_ROLES = Resource(f"{_RBAC}/v1", "ClusterRole", "clusterroles", False)


class UndoRight:
    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._role = client, ObjectName(_ROLES.kind, "", f"{settings.name}-undo")
        self._isolation = Isolation("rebalance")
        self._is_held: bool | None = None  # None while another leader may have left it either way.
        self._needed_until = -inf

    def forget(self) -> None:
        self._is_held = None

    def take(self, until: float) -> None:
        """Take the right before a move starts. The watch will have shown that move by `until`."""
        self._needed_until = until
        self.set(held=True)

    def step(self, now: float, *, has_moves: bool) -> None:
        self.set(held=has_moves or now < self._needed_until)

    def set(self, *, held: bool) -> None:
        """If the role is missing, as for a Ballast that no manifest installed, moves go on."""
        if held == self._is_held or not self._isolation.is_due(self._role):
            return
        name = self._role.name
        rules = [
            {"apiGroups": [""], "resources": [PODS.plural], "verbs": ["patch"]},
            # Ballast needs this rule to empty the role again.
            {
                "apiGroups": [_RBAC],
                "resources": [_ROLES.plural],
                "resourceNames": [name],
                "verbs": ["patch"],
            },
        ]
        with self._isolation.confine(self._role):
            if access.may(self._client, "patch", _ROLES, name):
                # Ballast may not get the right back, and the watch may be behind, so list first.
                held = held or bool(list_released(self._client))
                with suppress(NotFound):
                    self._client.patch(_ROLES, name, {"rules": rules if held else None})
            self._is_held = held
