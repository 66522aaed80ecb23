"""Writes the status of each CapacityPolicy."""

from webhook.cluster.live import LiveView
from webhook.kube.client import Client, Json
from webhook.kube.resources import CAPACITY_POLICIES
from webhook.kube.status import validity, write_status
from webhook.scheduling import node_selection


class PolicyStatuses:
    """Says whether a policy is valid, and how many nodes it selects. Only changes are sent."""

    def __init__(self, client: Client, live: LiveView) -> None:
        self._client, self._live = client, live
        # By uid and generation: the nodes' epoch, their count, and the rest of the status.
        self._written: dict[tuple[str, int], tuple[int, int, Json]] = {}

    def step(self) -> None:
        with self._live as view:
            policies = {(p.uid, p.generation): p for p in view.capacity_policies.by_name.values()}
        self._written = {key: entry for key, entry in self._written.items() if key in policies}
        for key, policy in policies.items():
            counted_at, written, valid = self._written.get(key, (None, None, None))
            with self._live as view:
                nodes = view.nodes
                if (epoch := nodes.epoch) == counted_at:
                    continue
                count = (
                    0 if policy.error else int(node_selection.labelled(nodes, policy.nodes).sum())
                )
            valid = valid or validity(policy.generation, policy.error, self._live.clock())
            if count != written:
                write_status(self._client, CAPACITY_POLICIES, policy.name, valid | {"nodes": count})
            self._written[key] = epoch, count, valid
