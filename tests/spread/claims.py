"""A pod's volume claims, in a hand-filled cluster state."""

from webhook.api.selectors import ZONE
from webhook.cluster.kinds import Kind

DATA = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
IN_A = {"metadata": {"labels": {ZONE: "a"}}}


def claim(world, volume=None, storage_class=None, name="data", **spec):
    """A claim that is bound to a volume, or else waits on the class `class`."""
    spec |= {"volumeName": f"pv-{name}" if volume else "", "storageClassName": "class"}
    world.put(Kind.CLAIMS, {"metadata": {"name": name, "namespace": "default"}, "spec": spec})
    if volume:
        metadata = volume.get("metadata", {}) | {"name": f"pv-{name}"}
        taken = volume.get("spec", {}) | {"claimRef": {"name": name}}
        world.put(Kind.VOLUMES, {"metadata": metadata, "spec": taken})
    elif storage_class:
        named = {"metadata": {"name": "class"}, "provisioner": "disk.example.com"}
        world.put(Kind.STORAGE_CLASSES, named | storage_class)
