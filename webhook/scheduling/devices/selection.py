"""Which devices a class, or a request within a class, selects."""

from collections.abc import Iterator

from webhook.api.dra import DeviceSelector
from webhook.cluster.device_records import Device, DevicePool
from webhook.cluster.devices import DeviceTable
from webhook.scheduling.devices.unknown import NotModelled

Selectors = tuple[DeviceSelector, ...]


def selected(
    table: DeviceTable, pool: DevicePool, class_name: str, own: Selectors | None = None
) -> tuple[Device, ...]:
    """The matching devices in the pool's order, allocated or not. A missing class selects none."""
    if (device_class := table.classes.get(class_name)) is None:
        return ()
    key = class_name, device_class.selectors, own
    known: tuple[Device, ...] | str | None = pool.selections.get(key)
    if known is None:
        try:
            if own:
                known = tuple(_meeting(selected(table, pool, class_name), own, "a claim"))
            else:
                devices, selectors = tuple(pool.devices.values()), device_class.selectors or ()
                known = tuple(_meeting(devices, selectors, f"DeviceClass {class_name}"))
        except NotModelled as error:
            known = str(error)
        pool.selections.keep(key, known)
    if isinstance(known, str):
        raise NotModelled(known)
    return known


def _meeting(devices: tuple[Device, ...], selectors: Selectors, whose: str) -> Iterator[Device]:
    """As in the scheduler, a selector is tried only on the devices that pass those before it."""
    for device in devices:
        if all(_matches(each.cel.expression, device, whose) for each in selectors):
            yield device


def _matches(expression: str, device: Device, whose: str) -> bool:
    # This import takes 13 MB, which a cluster with no DRA does not need.
    from webhook.scheduling.devices import cel

    try:
        return cel.matches(expression, device)
    except NotModelled as error:
        shown = " ".join(expression.split())[:120]
        raise NotModelled(f"the selector `{shown}` of {whose} ({error})") from None
