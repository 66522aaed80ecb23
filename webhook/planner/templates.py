"""Turns templates into the pods to plan for, with the defaults that the same files declare."""

from collections import defaultdict
from collections.abc import Iterable

from webhook.api.errors import InvalidInput
from webhook.api.objects import Pod
from webhook.api.requests import demand_of
from webhook.inputs.defaulting import (
    LimitRange,
    RuntimeClass,
    admitted_spec,
    runtime_class_name,
    with_controller_labels,
)
from webhook.inputs.manifests import Document, Workload
from webhook.planner.workload import Replicas


class Templates:
    def __init__(self, documents: Iterable[Document]) -> None:
        self._runtimes: dict[str, RuntimeClass] = {}
        self._limit_ranges: defaultdict[str, list[LimitRange]] = defaultdict(list)
        for document in documents:
            if document.kind == "RuntimeClass":
                runtime = document.read(RuntimeClass)
                self._runtimes[runtime.metadata.name] = runtime
            elif document.kind == "LimitRange":
                limit_range = document.read(LimitRange)
                self._limit_ranges[limit_range.metadata.namespace or "default"].append(limit_range)

    def group_of(self, workload: Workload, not_modelled: list[str]) -> Replicas:
        """What only a cluster could add goes to `not_modelled`."""
        workload, name = with_controller_labels(workload, {}), runtime_class_name(workload)
        runtime = self._runtimes.get(name) if name else None
        spec = admitted_spec(workload, runtime, self._limit_ranges[workload.namespace])
        if name and not (runtime or spec.overhead):
            not_modelled.append(f"RuntimeClass {name}, which is in no file: {workload}")
        if workload.has_claim_templates:
            not_modelled.append(f"the zones of volumes from templates: {workload}")
        try:
            requests = demand_of(spec).requests
        except InvalidInput as error:
            raise workload.document.error(f"from its LimitRange or RuntimeClass, {error}") from None
        return Replicas(
            str(workload), workload.replicas, requests, Pod(workload.pod.metadata, spec)
        )
