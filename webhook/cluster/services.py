"""The Services that select one revision of a workload, and those that select no pods."""

from webhook.api.annotations import TEMPLATE_HASH
from webhook.api.objects import Fields, Object
from webhook.api.selectors import EVERYTHING, Selector


class _ServiceSpec(Fields):
    selector: dict[str, str] | None = None


class Service(Object):
    spec: _ServiceSpec = _ServiceSpec()


def revision_selector_of(service: Service) -> Selector | None:
    labels = service.spec.selector or {}
    return EVERYTHING.requiring(labels) if TEMPLATE_HASH in labels else None


def is_external(service: Service) -> bool:
    """Whether a Service leads to an ExternalName, or to endpoints that are kept by hand."""
    return not service.spec.selector
