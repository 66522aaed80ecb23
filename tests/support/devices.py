"""Manifests of DRA's objects."""

from webhook.kube.resources import DRA

DRIVER = "gpu.example.com"
_TYPES = {bool: "bool", int: "int", str: "string"}


def _object(kind, name, spec):
    return {"apiVersion": DRA, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _selectors(*expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device(name, memory="80Gi", version="1.0.0", **attributes):
    typed = {key: {_TYPES[type(value)]: value} for key, value in attributes.items()}
    return {
        "name": name,
        "attributes": typed | {"driverVersion": {"version": version}},
        "capacity": {"memory": {"value": memory}},
    }


def resource_slice(pool, devices, *, name=None, driver=DRIVER, generation=1, of=1, **place):
    """`devices` may be a number. Unless `place` says otherwise, the pool is its node's name."""
    listed = [device(f"gpu-{n}") for n in range(devices)] if isinstance(devices, int) else devices
    spec = {
        "driver": driver,
        "pool": {"name": pool, "generation": generation, "resourceSliceCount": of},
        "devices": listed,
    }
    return _object(
        "ResourceSlice", name or f"{pool}-{driver}", spec | (place or {"nodeName": pool})
    )


def device_class(name=DRIVER, *more, driver=None):
    selectors = _selectors(f'device.driver == "{driver or name}"', *more)
    return _object("DeviceClass", name, {"selectors": selectors})


def exactly(count=1, *selectors, of=DRIVER, **fields):
    """`count` may be "All"."""
    amount = {"allocationMode": "All"} if count == "All" else {"count": count}
    return {"deviceClassName": of, "selectors": _selectors(*selectors), **amount, **fields}


def _claim_spec(requests, match):
    """A list among the requests stands for its alternatives."""
    named = [
        {"name": f"r{n}", "firstAvailable": [{"name": f"s{k}", **s} for k, s in enumerate(each)]}
        if isinstance(each, list)
        else {"name": f"r{n}", "exactly": each}
        for n, each in enumerate(requests or [exactly()])
    ]
    constraints = [{"matchAttribute": f"{DRIVER}/{match}"}] if match else []
    return {"devices": {"requests": named, "constraints": constraints}}


def template(name, *requests, match=None):
    return _object("ResourceClaimTemplate", name, {"spec": _claim_spec(requests, match)})


def claim(name, *requests, match=None):
    return _object("ResourceClaim", name, _claim_spec(requests, match))


def allocated(manifest, node, *devices, users=(), **result):
    results = [{"driver": DRIVER, "pool": node, "device": each, **result} for each in devices]
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    allocation = {"devices": {"results": results}, "nodeSelector": {"nodeSelectorTerms": [term]}}
    return manifest | {
        "status": {"allocation": allocation, "reservedFor": [{"uid": u} for u in users]}
    }


def using(*manifests):
    """A pod's `resourceClaims`, for these templates and claims."""
    return [
        {"name": f"c{n}", f"r{each['kind'][1:]}Name": each["metadata"]["name"]}
        for n, each in enumerate(manifests)
    ]


def show(world, *manifests):
    """Put objects on a World's watches."""
    for each in manifests:
        plural = each["kind"].lower() + ("es" if each["kind"].endswith("s") else "s")
        namespace = {"namespace": "default"} if "Claim" in each["kind"] else {}
        world.put(plural, each | {"metadata": each["metadata"] | namespace})
