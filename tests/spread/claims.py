"""A pod's one volume claim, in a hand-filled cluster state."""

import msgspec

from webhook.api.selectors import ZONE
from webhook.cluster import storage

DATA = [{"persistentVolumeClaim": {"claimName": "data"}}]
IN_A = {"metadata": {"labels": {ZONE: "a"}}}


def claim(world, volume=None, storage_class=None):
    """The claim `data`, bound to a volume or else waiting on a class."""
    record = storage.ClaimRecord("pv" if volume else "", "class", provisioning=False)
    world.view.claims["default"] = {"data": record}
    if volume:
        parsed = msgspec.convert(volume, storage.PersistentVolume)
        world.view.volumes["pv"] = storage.reaches_of(parsed)
    else:
        parsed = msgspec.convert(storage_class, storage.StorageClass)
        world.view.storage_classes["class"] = storage.class_record_of(parsed)
