"""Certificates given by flag, and certificates asked of callers."""

from datetime import timedelta

import pytest
from cryptography import x509

from tests.support.waiting import eventually
from webhook.tls.authority import issue_client, issue_server, new_authority, service_hosts

pytestmark = pytest.mark.slow

EXPIRY = "ballast_certificate_expiry_timestamp_seconds"


def served(replica):
    with replica.tls() as sock:
        return x509.load_der_x509_certificate(sock.getpeercert(binary_form=True))


def gets_in(replica, identity):
    try:
        return replica.post(identity=identity).status == 200
    except OSError:
        return False


def test_a_torn_pair_keeps_the_last_good_one_and_a_whole_pair_is_served(alone):
    old = served(alone)
    new = issue_server(alone.authority, ["127.0.0.1"], lifetime=timedelta(days=7))

    (alone.directory / "tls.crt").write_bytes(new.certificate_pem)
    eventually(lambda: alone.metric("ballast_certificate_errors_total"))
    assert served(alone) == old

    (alone.directory / "tls.key").write_bytes(new.key_pem)
    eventually(lambda: served(alone), new.certificate)
    expires = new.certificate.not_valid_after_utc.timestamp()
    eventually(lambda: alone.metric(EXPIRY, certificate="serving"), expires)


def test_the_peers_ca_asks_nothing_of_callers(start_alone, tmp_path):
    ca_file, _ = new_authority().write(tmp_path, "peers")
    assert gets_in(start_alone(f"--tls-ca-file={ca_file}"), None)


@pytest.mark.parametrize("named", [False, True])
def test_a_client_ca_lets_in_only_its_own_callers_and_peers(start_alone, tmp_path, named):
    clients, peers = new_authority(), new_authority()
    replica = start_alone(
        f"--client-ca-file={clients.write(tmp_path, 'clients')[0]}",
        f"--tls-ca-file={peers.write(tmp_path, 'peers')[0]}",
        *["--client-name=kube-apiserver"] * named,
    )
    callers = {
        "api server": issue_client(clients, "kube-apiserver"),
        "peer": issue_server(peers, service_hosts("ballast", "ballast-system")),
        "kubelet": issue_client(clients, "system:node:a-0"),
        "another CA's": issue_client(new_authority(), "kube-apiserver"),
        "anonymous": None,
    }
    let_in = [name for name, identity in callers.items() if gets_in(replica, identity)]
    assert let_in == ["api server", "peer"] + ([] if named else ["kubelet"])
