"""Has the API server call /mutate only for the pods that Ballast could steer.

The webhook's match condition says which pods those are. The leader writes that condition from the
policies that it has seen, which is called *narrowing* the condition.

A new policy must not be stored while the condition leaves out that policy's pods. So the replica
that is told of a new policy first *opens* the condition to every pod that any policy could select.
The leader narrows the condition again once the opening is so old that the leader's watch must have
shown the policy. Every write names the resourceVersion that was read, so no replica narrows the
condition over an opening that it has not seen.

A new workload with no constraint opens the condition too. The workload's policy may be the next
object in the same file, and the workload's first pods would be created before an opening for that
policy took effect.
"""

import json
import logging
import secrets
import time
from collections.abc import Callable
from math import inf
from typing import NamedTuple

from webhook.api import annotations, steerable, webhook_entries
from webhook.api.objects import Pod
from webhook.api.probe import PROBE_ANNOTATION
from webhook.api.selectors import EVERYTHING, Selector
from webhook.api.settings import Mode, Settings
from webhook.api.webhook_entries import Narrowing, without_tokens
from webhook.cluster.kinds import BOTH_SPREAD_POLICIES, Kind
from webhook.cluster.live import LiveView
from webhook.kube.client import ApiError, Client, Conflict, Json, NotFound
from webhook.kube.resources import LEASES, MUTATING_WEBHOOKS, SPREAD_POLICIES, TEAM_POLICIES
from webhook.server import review
from webhook.spread.rules import rules_for
from webhook.spread.scope import out_of_scope, why_owner_gets_no_pin

log = logging.getLogger(__name__)

PERIOD = 0.1
# How long the leader leaves an opening in place. This must exceed the time for which an opening is
# reused, plus the time for which a silent watch still counts as current.
HOLD = 15.0
_REREAD = 2.0
# For this many seconds after an opening, a new workload or a new policy needs no opening of its
# own. The policy's time is longer, because the policy follows its workload.
_REUSE_FOR_WORKLOAD, REUSE_FOR_POLICY = 1.0, 3.0
# How long a new policy or workload waits for proof that its opening is in effect. This must be
# within the webhook's time-out of 2 s.
_PATIENCE = 1.5
_POLL = 0.01
_POLICY_KINDS = (SPREAD_POLICIES.kind, TEAM_POLICIES.kind)
_ECHO = b'[{"op": "add", "path": "/spec", "value": {"holderIdentity": "echo"}}]'


class _Selected(NamedTuple):
    pods: frozenset[Selector] = frozenset()  # By the cluster's policies.
    teams: frozenset[str] = frozenset()  # The namespaces that have policies of their own.


class MatchCondition:
    """Reads and writes the webhook's match condition. Any replica and any thread may use this."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self._client, self._name, self._namespace = client, settings.name, settings.namespace
        self._opened_at = -inf  # When this replica began its last opening that was proved.

    def change(self, change: Callable[[Narrowing], Narrowing]) -> Narrowing:
        """Apply `change` to the match condition, and return the result.

        A webhook configuration that has no authenticated entry is never narrowed.
        """
        path = MUTATING_WEBHOOKS.path(name=self._name)
        while True:
            try:
                found = json.loads(self._client.request("GET", path, timeout=_PATIENCE))
                entries = found.get("webhooks", [])
                wanted = change(webhook_entries.narrowing_of(entries))
                changed = webhook_entries.with_narrowing(entries, self._namespace, wanted)
                if changed != entries:
                    patch = webhook_entries.replacing(found, changed)
                    self._client.patch(MUTATING_WEBHOOKS, self._name, patch)
                return webhook_entries.narrowing_of(changed)
            except Conflict:
                continue
            except NotFound:
                return Narrowing()
            except ApiError as error:
                raise ApiError(without_tokens(str(error))) from None

    def widen(self) -> None:
        """Make the condition admit the pods of any policy, present or future.

        A leader narrows the condition again later.
        """
        try:
            self.change(lambda old: Narrowing(_for_any_policy(old)) if old.expression else old)
        except ApiError as error:
            log.warning("cannot widen the match condition: %s", error)

    def admit_policy(self, body: bytes) -> bytes:
        """POST /notice-policy. It refuses no policy or workload, and changes none."""
        received = review.read_review(body)
        request = received.request
        kind = request.kind and request.kind.kind
        if kind == LEASES.kind:
            return review.allow(received.api_version, request.uid, _ECHO)
        reuse = REUSE_FOR_POLICY if kind in _POLICY_KINDS else _REUSE_FOR_WORKLOAD
        if not request.dry_run and time.monotonic() > self._opened_at + reuse:
            try:
                self._open_and_wait()
            except ApiError as error:
                log.warning("a policy's first pods may get no pin: %s", error)
        return review.admit(received)

    def _open_and_wait(self) -> None:
        started = time.monotonic()
        current = self.change(_opened)
        while current.opening and not self._is_in_effect(current.opening):
            if time.monotonic() > started + _PATIENCE:
                raise ApiError("the API server is slow to take up its webhook configuration")
            time.sleep(_POLL)
            current = self.change(lambda same: same)  # Another policy may have opened it anew.
        self._opened_at = started

    def _is_in_effect(self, opening: str) -> bool:
        """Whether the API server has taken up this opening.

        Ballast may lack the right to create a pod, so it creates a Lease as a dry run. Only this
        opening sends that Lease to `admit_policy`, which gives the Lease a spec.
        """
        metadata: Json = {"generateName": f"{self._name}-", "namespace": self._namespace}
        lease = {"metadata": metadata | {"labels": {PROBE_ANNOTATION: opening}}}
        return bool(self._client.create(LEASES, lease, dry_run=True, timeout=_PATIENCE).get("spec"))


class Narrower:
    """Narrows the match condition to the known policies. The leader calls `step` every PERIOD."""

    def __init__(self, condition: MatchCondition, live: LiveView, settings: Settings) -> None:
        self._condition, self._live, self._settings = condition, live, settings
        self._is_narrow = False
        self._opening, self._held_until = "", -inf
        self._missed: set[str] = set()  # Namespaces. The view's lock guards it.
        self._selected, self._version = _Selected(), -1  # As of this version of the policies.
        self._inputs: object = None
        self._due = -inf

    def see_new(self, pod: Pod) -> None:
        """Notice a pod that got its constraint or its label from a webhook after Ballast's.

        The API server calls a webhook again only if it called that webhook the first time. So from
        now on, every pod of that namespace is sent to Ballast.
        """
        metadata, settings = pod.metadata, self._settings
        if not self._is_narrow or settings.mode is Mode.OFF:
            return
        if annotations.REASON in (metadata.annotations or ()):
            return
        with self._live as view:
            record = view.pods.get(metadata.namespace, metadata.name)
            if (
                record
                and settings.namespaces.matches(view.namespaces[record.namespace].labels)
                and not (
                    out_of_scope(view, record, settings) or why_owner_gets_no_pin(view, record)
                )
                and rules_for(view, record)
            ):
                self._missed.add(record.namespace)

    def step(self) -> None:
        with self._live as view:
            policies = view.spread_policies
            if self._version != policies.version:
                selectors = frozenset(policy.pods for policy in policies.valid_in(""))
                self._selected = _Selected(selectors, policies.team_namespaces())
                self._version = policies.version
            is_current = view.is_current(BOTH_SPREAD_POLICIES)
            selected = self._selected if is_current else _Selected(frozenset({EVERYTHING}))
            missed = set(self._missed)
        now = time.monotonic()
        if now < self._due and (selected, missed) == self._inputs:
            return
        self._inputs, self._due = (selected, missed), now + _REREAD
        current = self._condition.change(lambda old: self._wanted(old, selected, missed, now))
        self._is_narrow = current.notices_policies and not current.opening
        with self._live:  # During an opening, a pod was sent, and only came before its policy.
            self._missed -= missed

    def pause(self) -> None:
        self._is_narrow, self._due = False, -inf

    def _wanted(
        self, old: Narrowing, selected: _Selected, missed: set[str], seen_at: float
    ) -> Narrowing:
        if not old.notices_policies:  # One may be on its way to storage.
            return _opened(old)
        if old.opening != self._opening:
            self._opening, self._held_until = old.opening, time.monotonic() + HOLD
        if old.opening and seen_at < self._held_until:
            return old
        namespaces = steerable.namespaces_in(old.expression)
        with self._live as view:
            if Kind.NAMESPACES not in view.stale:
                namespaces = {name for name in namespaces if name in view.namespaces.by_name}
        expression = steerable.expression(selected.pods, namespaces | missed, selected.teams)
        return Narrowing(expression, notices_policies=True)


def _opened(old: Narrowing) -> Narrowing:
    return Narrowing(_for_any_policy(old), notices_policies=True, opening=secrets.token_hex(8))


def _for_any_policy(old: Narrowing) -> str:
    return steerable.expression([EVERYTHING], steerable.namespaces_in(old.expression))
