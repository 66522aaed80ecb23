"""How many volumes of each CSI driver a node takes, by its CSINode."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from webhook.cluster.columns import Counts
from webhook.cluster.pod_record import PodRecord
from webhook.cluster.view import ClusterView
from webhook.cluster.volume_records import Disk
from webhook.scheduling.verdicts import EACH_NODE, UNLIMITED, Allowance

ATTACH_LIMIT = "volume attach limit"


def allowances(view: ClusterView, pod: PodRecord) -> Iterator[Allowance]:
    storage = view.storage
    if not (pod.has_volumes and (storage.attach_limits or storage.required_drivers)):
        return
    # The pods of one template share the disk of a named claim, but each pod has its own ephemeral
    # disks.
    shared: set[Disk] = set()
    own: set[Disk] = set()
    for name, claim in storage.claims_of(pod):
        if claim and (disk := storage.disk_of(pod.namespace, name, claim)):
            (shared if name in pod.claims else own).add(disk)
    for driver in sorted({disk.driver for disk in (*shared, *own)}):
        limits, attached = _limits(view, driver), storage.attached(driver)
        once = [disk for disk in shared if disk.driver == driver]
        each = sum(disk.driver == driver for disk in own)
        new = np.full(view.nodes.size, len(once))
        for disk in once:
            new[storage.rows_using(disk)] -= 1
        free = limits - attached
        if each:
            left = (free - new) // each
        else:  # A node that is past its limit still takes a pod that brings no new disk.
            left = np.where(new > 0, free // np.maximum(new, 1), UNLIMITED)
        detail = partial(_describe, driver, limits, attached)
        competitors = view.pods.held_resources.volumes
        yield Allowance(
            ATTACH_LIMIT, EACH_NODE, left.clip(0), detail, bool(each), competitors, len(once) + each
        )


def _limits(view: ClusterView, driver: str) -> Counts:
    nodes, derived = view.nodes, view.storage.derived
    if (key := (_limits, driver, nodes.epoch)) not in derived:
        known = view.storage.attach_limits
        if_missing = 0 if driver in view.storage.required_drivers else None
        stated = (known.get(name, {}).get(driver, if_missing) for name in nodes.names)
        by_row = (UNLIMITED if limit is None else limit for limit in stated)
        derived.keep(key, np.fromiter(by_row, np.int64, nodes.size))
    limits: Counts = derived[key]
    return limits


def _describe(driver: str, limits: Counts, attached: Counts, row: int) -> str:
    if not limits[row]:
        return f"the node lacks the driver {driver}, or attaches none of its volumes"
    return f"{attached[row]} of {limits[row]} volumes of {driver} are attached"
