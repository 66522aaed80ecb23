"""The PodSecurity plugin, for the controls that charts break in practice.

Sysctls, SELinux, AppArmor, procMount and the hosts of probes are left to the API server's dry run.
"""

from collections.abc import Iterator

from webhook.inputs.fields import Field

ENFORCE = "pod-security.kubernetes.io/enforce"
STRICT_LEVELS = ("baseline", "restricted")

_BASELINE_CAPABILITIES = {
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD", "SETFCAP"),
    *("NET_BIND_SERVICE", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
}
_RESTRICTED_VOLUMES = {
    *("name", "configMap", "csi", "downwardAPI", "emptyDir", "ephemeral", "image", "projected"),
    *("persistentVolumeClaim", "secret"),
}


def refusal(spec: Field, level: str) -> str:
    """Why a PodSecurity level refuses the pod, or "" if it allows the pod."""
    containers = [*spec.at("containers").each(), *spec.at("initContainers").each()]
    found = list(_baseline(spec, containers)) if level in STRICT_LEVELS else []
    if level == "restricted":
        found += _restricted(spec, containers)
    faults = ", ".join(dict.fromkeys(found))
    return faults and f"PodSecurity level {level} forbids {faults}"


def _baseline(spec: Field, containers: list[Field]) -> Iterator[str]:
    yield from (key for key in ("hostNetwork", "hostPID", "hostIPC") if spec.at(key).value is True)
    if any(volume.at("hostPath") for volume in spec.at("volumes").each()):
        yield "a hostPath volume"
    for holder in (spec, *containers):
        context = holder.at("securityContext")
        if any(port.at("hostPort").value for port in holder.at("ports").each()):
            yield "a hostPort"
        if context.at("privileged").value is True:
            yield "a privileged container"
        if context.at("seccompProfile", "type").value == "Unconfined":
            yield "an Unconfined seccompProfile"
        yield from _added_beyond(context, _BASELINE_CAPABILITIES)


def _restricted(spec: Field, containers: list[Field]) -> Iterator[str]:
    pod = spec.at("securityContext")
    for volume in spec.at("volumes").each():
        kinds = volume.only(*volume.json()).keys() - _RESTRICTED_VOLUMES
        yield from (f"a {kind} volume" for kind in sorted(kinds))
    for context in (each.at("securityContext") for each in containers):
        as_non_root = context.at("runAsNonRoot") or pod.at("runAsNonRoot")
        if as_non_root.value is not True or pod.at("runAsNonRoot").value is False:
            yield "a container without runAsNonRoot: true"
        if 0 in (context.at("runAsUser").value, pod.at("runAsUser").value):
            yield "runAsUser: 0"
        if spec.at("os", "name").value == "windows":
            continue
        if context.at("allowPrivilegeEscalation").value is not False:
            yield "a container without allowPrivilegeEscalation: false"
        if not (context.at("seccompProfile") or pod.at("seccompProfile")):
            yield "a container with no seccompProfile"
        if "ALL" not in (each.text() for each in context.at("capabilities", "drop").each()):
            yield "a container that does not drop ALL capabilities"
        yield from _added_beyond(context, {"NET_BIND_SERVICE"})


def _added_beyond(context: Field, allowed: set[str]) -> Iterator[str]:
    added = (each.text() for each in context.at("capabilities", "add").each())
    return (f"the capability {name}" for name in added if name not in allowed)
