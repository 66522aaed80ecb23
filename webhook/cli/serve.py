"""`ballast serve`: the admission webhooks and the scheduler extender."""

import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from webhook.api.duration import format_duration, parse_duration
from webhook.api.errors import BallastError, InvalidInput
from webhook.api.names import DEFAULT_NAME, DEFAULT_NAMESPACE, Names
from webhook.api.selectors import parse_selector
from webhook.api.settings import DEFAULT_NAMESPACES, Mode, Settings
from webhook.cli.options import Context, Kubeconfig, Name

T = TypeVar("T")

LOOPBACK = ("localhost", "127.0.0.1", "::1")  # For a port-forward, or a webhook given by URL.
# Renewal starts with a third of the lifetime left, and needs a few rounds of 2 s.
LIFETIMES = (60.0, 36500 * 86400.0)


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def command(
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    listen: Annotated[
        str,
        _option(
            "HOST:PORT",
            "The address on which to serve the webhooks and the scheduler extender, over TLS.",
        ),
    ] = ":8443",
    ops_listen: Annotated[
        str,
        _option(
            "HOST:PORT",
            "The address on which to serve /healthz, /readyz and /metrics, over plain HTTP.",
        ),
    ] = ":8080",
    mode: Annotated[
        Mode,
        typer.Option(
            case_sensitive=False,
            help="Enforce acts on the cluster. Audit only reports what Enforce would do, such "
            "as the pin that each new pod would get.",
        ),
    ] = Settings.mode,
    rescue: Annotated[
        bool,
        typer.Option(
            help="Delete a pinned pod that cannot be scheduled, if its controller will create a "
            "replacement that does better."
        ),
    ] = Settings.rescue,
    rescue_after: Annotated[
        str,
        _option(
            "DURATION",
            "How long Ballast waits before it deletes a pinned pod that cannot be "
            "scheduled. This gives an autoscaler time to announce a node for the pod.",
        ),
    ] = format_duration(Settings.rescue_after),
    deletion_costs: Annotated[
        bool,
        typer.Option(help="Give pods deletion costs, so that a scale-down keeps the spread even."),
    ] = Settings.deletion_costs,
    rebalance: Annotated[
        Mode,
        typer.Option(
            case_sensitive=False,
            help="Whether to move the running pods of a skewed workload. Audit moves a pod only "
            "if Ballast itself let the pod exceed maxSkew, and reports the other moves.",
        ),
    ] = Settings.rebalance,
    rebalance_after: Annotated[
        str,
        _option(
            "DURATION",
            "Move a pod only once its workload has been skewed for this long, and the zone "
            "that the pod would go to has been healthy for as long.",
        ),
    ] = format_duration(Settings.rebalance_after),
    rebalance_at_once: Annotated[
        int,
        typer.Option(
            min=1,
            metavar="N",
            help="The most pods that rebalancing moves at once, in the whole cluster.",
        ),
    ] = Settings.rebalance_at_once,
    surge_evictions: Annotated[
        bool,
        typer.Option(
            help="If an eviction would leave a Deployment with too few Ready pods, delay the "
            "eviction until the pod's replacement is Ready."
        ),
    ] = Settings.surge_evictions,
    surge_timeout: Annotated[
        str, _option("DURATION", "The longest time for which --surge-evictions delays an eviction.")
    ] = format_duration(Settings.surge_timeout),
    binding_guard: Annotated[
        bool,
        typer.Option(help="Refuse to bind a pod to a node if that would break a CapacityPolicy."),
    ] = Settings.binding_guard,
    scheduler_name: Annotated[
        list[str] | None,
        _option(
            "NAME",
            "Pin the pods of this scheduler. Repeatable. "
            f"The default is {', '.join(sorted(Settings.schedulers))}.",
        ),
    ] = None,
    namespaces: Annotated[
        str,
        _option(
            "SELECTOR",
            "A label selector for the namespaces in which Ballast corrects deletion costs "
            "and moves pods.",
        ),
    ] = DEFAULT_NAMESPACES,
    kube_system_pods: Annotated[
        list[str] | None,
        _option(
            "SELECTOR",
            "A label selector for the pods in kube-system whose deletion costs Ballast "
            "corrects, and which it may move. Repeatable.",
        ),
    ] = None,
    reserve_shrink_after: Annotated[
        str,
        _option("DURATION", "How long a ReservePolicy keeps spare room that it no longer needs."),
    ] = "10m",
    reserve_cap: Annotated[
        str,
        _option(
            "N|N%",
            "The most nodes that may run nothing but the spare room of ReservePolicies. "
            "Give a number, or a percentage of the nodes that run workloads.",
        ),
    ] = str(Settings.reserve_cap),
    placeholder_image: Annotated[
        str,
        _option(
            "IMAGE",
            "The image of the idle pods that hold headroom and reserves. It must do "
            "nothing, and must not run as root.",
        ),
    ] = Settings.placeholder_image,
    placeholder_pull_secret: Annotated[
        list[str] | None,
        _option("NAME", "A Secret with which to pull --placeholder-image. Repeatable."),
    ] = None,
    shared_storage: Annotated[
        Path | None,
        _option(
            "PATH",
            "The path of a mounted file system, whose size and use /api/v1/cluster then reports.",
        ),
    ] = None,
    tls_cert_file: Annotated[
        Path | None,
        _option(
            "FILE",
            "The serving certificate, which Ballast reloads when the file changes. By "
            "default, Ballast makes its own certificate.",
        ),
    ] = None,
    tls_key_file: Annotated[
        Path | None, _option("FILE", "The private key of --tls-cert-file.")
    ] = None,
    tls_ca_file: Annotated[
        Path | None,
        _option(
            "FILE",
            "The CA with which a replica verifies the leader's certificate. To require "
            "certificates from callers, use --client-ca-file.",
        ),
    ] = None,
    client_ca_file: Annotated[
        Path | None, _option("FILE", "Let in only callers with a certificate from this CA.")
    ] = None,
    client_name: Annotated[
        list[str] | None,
        _option(
            "NAME",
            "With --client-ca-file, let in only certificates with this common name. Repeatable.",
        ),
    ] = None,
    certificate_lifetime: Annotated[
        str, _option("DURATION", "How long the serving certificate that Ballast makes is valid.")
    ] = "90d",
    ca_lifetime: Annotated[
        str, _option("DURATION", "How long the CA that Ballast makes is valid.")
    ] = "3650d",
    leader_elect: Annotated[
        bool,
        typer.Option(
            "--leader-elect",
            help="Run as one of several replicas. They elect a leader, which makes all decisions.",
        ),
    ] = False,
    namespace: Annotated[
        str | None,
        _option(
            "NS",
            "The namespace of Ballast's Service, Lease, Secrets and idle pods. By default, it is "
            "the namespace of Ballast's pod or of the context. If that namespace is `default`, "
            f"Ballast uses {DEFAULT_NAMESPACE}.",
        ),
    ] = None,
    name: Name = DEFAULT_NAME,
    advertise: Annotated[
        str | None,
        _option(
            "HOST:PORT",
            "The address at which the other replicas can reach this replica's --listen port.",
        ),
    ] = None,
    drain: Annotated[
        str, _option("DURATION", "How long to go on accepting connections after SIGTERM.")
    ] = "3s",
    log_level: Annotated[
        LogLevel,
        typer.Option(
            case_sensitive=False, help="The lowest level to log. Logs are JSON lines on stderr."
        ),
    ] = LogLevel.INFO,
) -> None:
    """Run the admission webhooks and the scheduler extender.

    Example: ballast serve --listen 127.0.0.1:8443 --ops-listen 127.0.0.1:8080 --mode audit
    """
    from webhook.server.address import Address

    settings = Settings(
        mode=mode,
        rescue=rescue,
        deletion_costs=deletion_costs,
        binding_guard=binding_guard,
        schedulers=_scheduler_names(scheduler_name or ()) or Settings.schedulers,
        namespaces=parsed("--namespaces", parse_selector, namespaces),
        kube_system_pods=tuple(
            parsed("--kube-system-pods", parse_selector, each) for each in kube_system_pods or ()
        ),
        rescue_after=parsed("--rescue-after", parse_duration, rescue_after),
        rebalance=rebalance,
        rebalance_after=parsed("--rebalance-after", parse_duration, rebalance_after),
        rebalance_at_once=rebalance_at_once,
        surge_evictions=surge_evictions,
        surge_timeout=parsed("--surge-timeout", parse_duration, surge_timeout),
        reserve_shrink_after=parsed("--reserve-shrink-after", parse_duration, reserve_shrink_after),
        reserve_cap=parsed("--reserve-cap", _node_count, reserve_cap),
        shared_storage=shared_storage,
        name=name,
        placeholder_image=placeholder_image,
        placeholder_pull_secrets=tuple(placeholder_pull_secret or ()),
    )
    address = parsed("--listen", Address.parse, listen)
    ops_address = parsed("--ops-listen", Address.parse, ops_listen)
    advertised = parsed("--advertise", Address.parse, advertise) if advertise else address
    drain_seconds = parsed("--drain", parse_duration, drain)
    leaf_lifetime = parsed("--certificate-lifetime", _lifetime, certificate_lifetime)
    authority_lifetime = parsed("--ca-lifetime", _lifetime, ca_lifetime)
    _needs("--tls-cert-file", tls_cert_file, "--tls-key-file", tls_key_file)
    _needs("--tls-key-file", tls_key_file, "--tls-cert-file", tls_cert_file)
    _needs("--tls-ca-file", tls_ca_file, "--tls-cert-file", tls_cert_file)
    _needs("--client-name", client_name, "--client-ca-file", client_ca_file)
    reachable = advertised.port and advertised.host not in ("", "0.0.0.0", "::")
    _needs("--leader-elect", leader_elect, "--advertise with this replica's own IP", reachable)

    from webhook.kube.client import connect
    from webhook.runtime import certificates
    from webhook.server import logs
    from webhook.server.gate import CallerCheck
    from webhook.server.replica import Candidacy, ServeProcess
    from webhook.tls.authority import service_hosts
    from webhook.tls.keychain import Keychain, read_certificates
    from webhook.tls.rotation import Lifetimes

    _need_temporary_folder()
    client = connect(kubeconfig, context, patience=0)
    home = namespace or (DEFAULT_NAMESPACE if client.namespace == "default" else client.namespace)
    names = service_hosts(name, checked_namespace(home))
    keychain = Keychain(names, client_name or ())
    if client_ca_file:
        read_certificates(certificates.read_pem(client_ca_file), str(client_ca_file))
    tls: certificates.Source
    if tls_cert_file and tls_key_file:
        tls = certificates.Files(keychain, tls_cert_file, tls_key_file, tls_ca_file, client_ca_file)
        tls.refresh()
    else:
        lifetimes = Lifetimes(leaf_lifetime, authority_lifetime)
        # A kustomization's `namespace` does not reach the name that the second scheduler checks.
        hosts = [*dict.fromkeys([*names, f"{name}.{DEFAULT_NAMESPACE}.svc"]), *LOOPBACK]
        tls = certificates.Managed(
            keychain, client, home, hosts, lifetimes, client_ca_file, Names(name)
        )
    callers = CallerCheck.CREDENTIALS
    if client_ca_file:
        callers = CallerCheck.CLIENT_CA
    elif tls_cert_file and address.is_loopback:
        callers = CallerCheck.NONE
    replica = ServeProcess(
        client,
        replace(settings, namespace=home),
        tls,
        callers=callers,
        listen=address,
        ops_listen=ops_address,
        candidacy=Candidacy(home, name, advertised) if leader_elect else None,
        drain=drain_seconds,
    )
    logs.configure(log_level)
    replica.run()


def parsed(flag: str, parse: Callable[[str], T], text: str) -> T:
    try:
        return parse(text)
    except InvalidInput as error:
        raise typer.BadParameter(str(error), param_hint=flag) from None


def _needs(flag: str, value: object, other: str, other_value: object) -> None:
    if value and not other_value:
        raise typer.BadParameter(f"it also needs {other}", param_hint=flag)


def _node_count(text: str) -> int | str:
    if not re.fullmatch(r"[0-9]{1,6}%?", text):
        raise InvalidInput(f"{text[:40]!r} is neither a number of nodes nor a percentage")
    return text if text.endswith("%") else int(text)


def _lifetime(text: str) -> timedelta:
    shortest, longest = LIFETIMES
    if not shortest <= (seconds := parse_duration(text)) <= longest:
        raise InvalidInput(f"give from {format_duration(shortest)} to {format_duration(longest)}")
    return timedelta(seconds=seconds)


def _scheduler_names(given: Iterable[str]) -> frozenset[str]:
    """Split names at commas. As one name, `a,b` would silently match no pod."""
    return frozenset(name for text in given for name in text.replace(",", " ").split())


def _need_temporary_folder() -> None:
    try:
        tempfile.gettempdir()
    except OSError:
        raise BallastError(
            "there is no writable temporary folder; mount one at /tmp, or set TMPDIR"
        ) from None


def checked_namespace(text: str) -> str:
    if not re.fullmatch("[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        problem = f"{text[:70]!r} is not a namespace; use a-z, 0-9 and hyphens"
        raise typer.BadParameter(problem, param_hint="--namespace")
    return text
