"""Which domains of one key are down."""

from collections.abc import Collection, Mapping

import numpy as np

from webhook.api.selectors import HOSTNAME, ZONE
from webhook.api.taint_keys import DRAIN_TAINTS, UNREACHABLE, ZONAL_SHIFT
from webhook.cluster.columns import Mask
from webhook.cluster.view import ClusterView
from webhook.reports.reserve.sizing import MAX_DOMAINS

# A domain that still has no node after so long is taken to have been given up.
FORGOTTEN_AFTER = 12 * 3600.0


class Outages:
    def __init__(self, key: str, recorded: Mapping[str, float | None]) -> None:
        """`recorded` has the domains that an earlier leader knew, and when each went down."""
        self._key = key
        self.since = {name: since for name, since in recorded.items() if since}  # By domain.
        # The domains that were in use at the last look, and had a node that was not being drained.
        self._in_service = recorded.keys() - self.since.keys()

    def look(self, view: ClusterView, in_use: Collection[str]) -> None:
        """A domain is down while most of its nodes are, or while a zonal shift avoids it.

        A cloud may also delete the nodes. So a domain is down as well if it was `in_use`, and its
        nodes have vanished with no drain.
        """
        nodes, now, column = view.nodes, view.clock(), view.nodes.label(self._key)

        def count(among: Mask) -> dict[str, int]:
            counts = np.bincount(column.codes[among & nodes.present])
            return {column.values[c] or "": int(counts[c]) for c in np.flatnonzero(counts) if c}

        def tainted(*keys: str) -> Mask:
            return nodes.taints.where(lambda on: any(taint.key.startswith(keys) for taint in on))

        has_started = nodes.starting_since == 0
        is_shifted = tainted(ZONAL_SHIFT) | nodes.label(ZONE).among(tuple(view.autoscalers.shifted))
        is_down = is_shifted | tainted(UNREACHABLE) | (nodes.not_ready & has_started)
        is_leaving = nodes.cordoned | tainted(*DRAIN_TAINTS)
        # A node that is shut down after a drain has not failed, so it cannot begin an outage.
        has_failed = is_shifted | (is_down & (~is_leaving | column.among(tuple(self.since))))
        down, up = count(has_failed), count(has_started & ~is_down)
        missed = {name for name, since in self.since.items() if now < since + FORGOTTEN_AFTER}
        missed |= self._in_service
        lost = {name for name, number in down.items() if number > up.get(name, 0)}
        lost |= missed - up.keys() if self._key != HOSTNAME else set()
        if not 1 < len(lost | up.keys()) <= MAX_DOMAINS:  # No reserve is kept for such a key.
            lost = set()
        self.since = {name: self.since.get(name, now) for name in sorted(lost)}
        self._in_service = count(has_started & ~is_down & ~is_leaving).keys() & set(in_use)
