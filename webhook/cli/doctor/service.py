"""Follows the Service that a webhook names to a port of a ready pod."""

from webhook.cli.doctor.findings import Fault
from webhook.cli.doctor.installation import REAPPLY, Installation, flag_values
from webhook.kube.client import Json, NotFound
from webhook.kube.resources import PODS, SERVICES


def check_service(ballast: Installation, reference: Json) -> None:
    namespace, port = reference["namespace"], reference["port"]
    called = f"Service {namespace}/{reference['name']}"
    try:
        spec = ballast.client.get(SERVICES, reference["name"], namespace)["spec"]
    except NotFound:
        raise Fault(f"there is no {called}", REAPPLY) from None
    if spec["type"] == "ExternalName":
        return
    targets = {each["port"]: each["targetPort"] for each in spec.get("ports", ())}
    if port not in targets:
        offered = ", ".join(map(str, targets)) or "none"
        raise Fault(f"the webhook calls port {port}, and the {called} has {offered}", REAPPLY)
    if not spec.get("selector"):  # Its endpoints are kept by hand.
        return
    selector = ",".join(map("=".join, spec["selector"].items()))
    pods = ballast.client.list(PODS, namespace, labels=selector)
    if not pods:
        raise Fault(
            f"the {called} has no ready endpoints, since no pod matches {selector}",
            f"check that selector, and read `kubectl -n {namespace} describe replicasets`",
        )
    if not (ready := [pod for pod in pods if _condition(pod, "Ready").get("status") == "True"]):
        name = pods[0]["metadata"]["name"]
        raise Fault(
            f"the {called} has no ready endpoints: {name} is {_why_unready(pods[0])}",
            f"read `kubectl -n {namespace} describe pod {name}`, and its log",
        )
    _check_target(called, targets[port], ready[0])


def _check_target(called: str, target: int | str, pod: Json) -> None:
    for container in pod["spec"]["containers"]:
        if listen := flag_values(container, "listen"):
            numbers = {
                each.get("name"): each["containerPort"] for each in container.get("ports", ())
            }
            port = listen[-1].rpartition(":")[2]
            if port.isdigit() and numbers.get(target, target) != int(port):
                raise Fault(
                    f"the {called} sends calls to port {numbers.get(target, target)}, "
                    f"and Ballast listens on {port}",
                    "make the Service's targetPort the port of --listen",
                )


def _condition(pod: Json, kind: str) -> Json:
    return next((each for each in pod["status"].get("conditions", ()) if each["type"] == kind), {})


def _why_unready(pod: Json) -> str:
    if (scheduled := _condition(pod, "PodScheduled")).get("status") == "False":
        return f"unschedulable ({scheduled.get('message', '')})"
    for container in pod["status"].get("containerStatuses", ()):
        if reason := container.get("state", {}).get("waiting", {}).get("reason"):
            return f"in {reason}"
    return f"{pod['status']['phase']} and not Ready"
