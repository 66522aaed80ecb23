"""The set-up in docs/certificates.md, with a real API server, scheduler and second replica."""

import re
from datetime import timedelta
from pathlib import Path

import pytest

from tests.support.cluster import Cluster, by_zone
from tests.support.serving import Pair, pin_of
from tests.support.waiting import eventually
from webhook.sandbox import shipped
from webhook.sandbox.control_plane import Sandbox
from webhook.sandbox.processes import free_port
from webhook.tls.local import write_set

pytestmark = pytest.mark.slow

PAGE = Path(__file__).parents[2] / "docs" / "certificates.md"


@pytest.mark.parametrize("trusts_their_ca", [True, False])
def test_every_real_caller_gets_in_when_the_api_server_has_a_certificate(tmp_path, trusts_their_ca):
    write_set(tmp_path, ["unused"], "control-plane", timedelta(days=1))
    admission, kubeconfig = re.findall(r"```yaml\n(.*?)```", PAGE.read_text(), re.DOTALL)
    port = free_port()
    for name, text in (("admission.yaml", admission), ("kubeconfig", kubeconfig)):
        text = text.replace(".svc", f".svc:{port}")  # Only port 443 may be left out.
        (tmp_path / name).write_text(text.replace("/etc/kubernetes/ballast", str(tmp_path)))
    flags = (f"--client-ca-file={tmp_path / 'ca.crt'}", "--client-name=control-plane")

    with Sandbox(
        api_server_flags=[f"--admission-control-config-file={tmp_path}/admission.yaml"]
    ) as sandbox:
        shipped.install(sandbox, port)
        cluster = Cluster(sandbox)
        cluster.add_zones(a=1, b=1)
        cluster.capacity_policy(headroom={"cpu": 1})  # With none, bindings are not sent.
        with Pair(sandbox, port, *(flags if trusts_their_ca else ())) as pair:
            follower = pair.follower()
            pair.balancer.backends = [follower.port]
            config = follower.scheduler_config(port)
            identity = {"certFile": f"{tmp_path}/client.crt", "keyFile": f"{tmp_path}/client.key"}
            if trusts_their_ca:
                config["extenders"][0]["tlsConfig"] |= identity
            sandbox.configure_scheduler(config)
            eventually(lambda: pin_of(cluster))

            assert cluster.deploy(replicas=2, spread=by_zone()).pins() == {"a": 1, "b": 1}
            for route in ("/filter", "/validate-binding"):
                assert pair.leader().metric("ballast_request_duration_seconds_count", route=route)
