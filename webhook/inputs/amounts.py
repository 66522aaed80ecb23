"""Finds amounts that Kubernetes accepts, but that their author is unlikely to have meant."""

from webhook.api.objects import PodSpec
from webhook.api.quantity import is_bytes, parse_amount

_MEBIBYTE = 1 << 20


def implausible_amounts(spec: PodSpec) -> tuple[str, ...]:
    """A warning for each size such as `memory: 512m` or `memory: 512`, which lacks its unit Mi."""
    containers = (*(spec.containers or ()), *(spec.init_containers or ()))
    stated = filter(None, (spec.resources, *(each.resources for each in containers)))
    written = (
        (name, str(amount))
        for each in stated
        for amounts in (each.requests, each.limits)
        for name, amount in (amounts or {}).items()
        if is_bytes(name)
    )
    return tuple(
        dict.fromkeys(
            f"{name}: {text} is {'in thousandths of a byte' if text[-1] == 'm' else 'in bytes'}; "
            f"{text.removesuffix('m')}Mi may have been meant"
            for name, text in written
            if text.removesuffix("m")[-1:].isdigit() and 0 < parse_amount(name, text) < _MEBIBYTE
        )
    )
