"""Finds the cluster and the credentials for it."""

import logging
import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import urllib3
from kubernetes import config
from kubernetes.client import Configuration
from kubernetes.client.rest import RESTClientObject
from urllib3.util import create_urllib3_context, resolve_cert_reqs

from webhook.api.errors import BallastError, InvalidInput
from webhook.kube.errors import Forbidden
from webhook.kube.kubeconfig import Selection, select

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_POOL_SIZE = 32


class _Identity(msgspec.Struct, rename="kebab", frozen=True):
    """The user's fields that kubectl reads, but that the library ignores or reads only once."""

    token_file: str = msgspec.field(default="", name="tokenFile")
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: Mapping[str, tuple[str, ...]] = {}


class Access(NamedTuple):
    configuration: Any
    pool: urllib3.PoolManager
    namespace: str
    identity: _Identity

    def headers(self) -> list[tuple[str, str]]:
        """The headers of one request.

        Never cache them: tokens expire and their files are replaced.
        """
        user = self.identity
        headers = [
            ("Authorization", self._token()),
            ("Impersonate-User", user.as_user),
            ("Impersonate-Uid", user.as_uid),
            *(("Impersonate-Group", group) for group in user.as_groups),
            *(
                (f"Impersonate-Extra-{quote(key, safe='')}", value)
                for key, values in user.as_user_extra.items()
                for value in values
            ),
        ]
        for name, value in headers:
            # Check here, because http.client's error would quote the secret.
            if not (value.isascii() and value.isprintable()):
                raise Forbidden(
                    f"the kubeconfig's {name} holds a line break or a character outside ASCII; "
                    "copy it again"
                )
        return [(name, value) for name, value in headers if value]

    def _token(self) -> str:
        if not (path := self.identity.token_file):
            bearer = self.configuration.auth_settings().get("BearerToken")
            return bearer["value"].strip() if bearer else ""
        try:
            return f"Bearer {Path(path).read_text(errors='replace').strip()}"
        except OSError as error:
            raise Forbidden(f"cannot read the tokenFile {path}: {error.strerror}") from None


def is_configured(kubeconfig: Path | None, context: str | None) -> bool:
    """Whether anything names a cluster, for the commands that can do without one."""
    if kubeconfig or context:
        return True
    given = os.environ.get("KUBECONFIG", "")
    if not given and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _POD_NAMESPACE.exists()
    paths = map(os.path.expanduser, (given or "~/.kube/config").split(os.pathsep))
    return any(os.path.isfile(path) and os.path.getsize(path) for path in paths)  # noqa: PTH113, PTH202


def load(kubeconfig: Path | None, context: str | None) -> Access:
    """Load a kubeconfig. With no path, try KUBECONFIG, the pod's account, then ~/.kube/config."""
    given = str(kubeconfig or os.environ.get("KUBECONFIG", ""))
    if not (given or context) and "KUBERNETES_SERVICE_HOST" in os.environ:
        return _in_cluster()
    given = given or "~/.kube/config"
    names = [given] if os.path.exists(given) else given.split(os.pathsep)  # noqa: PTH110
    # Unlike pathlib's, these functions do not raise on odd text.
    paths = [Path(p) for p in map(os.path.expanduser, names) if os.path.exists(p)]  # noqa: PTH110
    if not paths:
        raise BallastError(f"no kubeconfig at {given}; pass --kubeconfig or set KUBECONFIG")
    try:
        return _from_selection(select(paths, context))
    except Exception as error:  # The library lets type, file and import errors through as they are.
        cause = " ".join(str(error).split())[:400]
        raise BallastError(
            f"cannot use the kubeconfig {given} ({cause}); check it with `kubectl config view`"
        ) from None


def _in_cluster() -> Access:
    configuration = Configuration()
    try:
        config.load_incluster_config(configuration)
        return _access(configuration, _POD_NAMESPACE.read_text().strip(), _Identity())
    except (config.ConfigException, OSError) as error:
        raise BallastError(
            f"cannot use the pod's service account ({error}); mount its token, or pass --kubeconfig"
        ) from None


def _from_selection(selection: Selection) -> Access:
    cluster, user = dict(selection.cluster.fields), selection.user
    if authority := cluster.get("certificate-authority"):
        cluster["certificate-authority"] = str(selection.cluster.directory / authority)
    if str(cluster.get("proxy-url")).startswith("socks") and not find_spec("socks"):
        raise InvalidInput("its SOCKS proxy needs `pip install PySocks`")
    identity = msgspec.convert(user.fields, _Identity)
    if identity.token_file:
        path = user.directory / identity.token_file
        identity = msgspec.structs.replace(identity, token_file=str(path))
    only = {
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user.fields}],
    }
    configuration = Configuration()
    loader = config.kube_config.KubeConfigLoader(only, "chosen", config_base_path=user.directory)
    with _login_failures_raised():
        loader.load_and_set(configuration)
    return _access(configuration, selection.namespace, identity)


def _access(configuration: Any, namespace: str, identity: _Identity) -> Access:
    configuration.connection_pool_maxsize = _POOL_SIZE
    pools = RESTClientObject(configuration).pool_manager
    _verify_as_kubectl_does(pools)
    return Access(configuration, pools, namespace, identity)


def _verify_as_kubectl_does(pools: Any) -> None:
    """Check the chain and the name, but not the form of the certificates.

    From Python 3.13 urllib3 adds VERIFY_X509_STRICT, which refuses a CA with no key identifiers,
    as old EKS clusters have. Each connection gets a context of its own, because urllib3 reads the
    certificate files into it again, and so notices when they are replaced.
    """
    pool: Any = pools.pool_classes_by_scheme["https"]

    class LenientConnection(pool.ConnectionCls):  # type: ignore[misc]
        def connect(self) -> None:
            self.ssl_context = create_urllib3_context(
                cert_reqs=resolve_cert_reqs(self.cert_reqs),
                verify_flags=ssl.VERIFY_X509_PARTIAL_CHAIN,
            )
            if not self.ca_certs:
                self.ssl_context.load_default_certs()
            super().connect()

    lenient = type(pool.__name__, (pool,), {"ConnectionCls": LenientConnection})
    pools.pool_classes_by_scheme = pools.pool_classes_by_scheme | {"https": lenient}


@contextmanager
def _login_failures_raised() -> Iterator[None]:
    """Raise if an `exec` plugin fails. The library only logs that, and goes on anonymously."""
    failures: list[str] = []

    def intercept(record: logging.LogRecord) -> bool:
        failures.append(record.getMessage())
        return False

    logging.root.addFilter(intercept)
    try:
        yield
    finally:
        logging.root.removeFilter(intercept)
    if failures:
        raise InvalidInput(f"its login command failed: {failures[0].removeprefix('exec: ')}")
