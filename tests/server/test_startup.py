"""What `ballast serve` says when it cannot start, or cannot reach its cluster."""

import json
import socket
import subprocess
import sys

import pytest

from tests.support.serving import review, unreachable_kubeconfig
from tests.support.waiting import eventually
from webhook.api.errors import InvalidInput
from webhook.sandbox import launcher, loopback
from webhook.server.address import Address
from webhook.tls.authority import issue_server, new_authority

pytestmark = pytest.mark.slow


@pytest.fixture
def refusal(tmp_path):
    """Run it in a directory that has two certificate pairs, and return its one line."""
    authority = new_authority()
    for stem in ("tls", "other"):
        issue_server(authority, ["localhost"]).write(tmp_path, stem)
    defaults = [f"--kubeconfig={unreachable_kubeconfig(tmp_path)}"]
    defaults += ["--listen=127.0.0.1:0", "--ops-listen=127.0.0.1:0"]

    def run(flags):
        argv = [*launcher.COMMAND, "serve", *defaults, *flags.split()]
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert done.returncode in (1, 2)
        (line,) = done.stderr.splitlines()
        return line

    return run


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--listen=8443", "--listen: '8443' is not HOST:PORT"),
        ("--mode=maybe", "--mode"),
        ("--rescue-after=soon", "--rescue-after: 'soon' is not a duration"),
        ("--ca-lifetime=1s", "--ca-lifetime: give from 1m"),
        ("--tls-cert-file=tls.crt", "also needs --tls-key-file"),
        ("--leader-elect", "also needs --advertise"),
        ("--client-name=apiserver", "also needs --client-ca-file"),
        ("--kubeconfig=missing", "missing"),
        ("--tls-cert-file=absent --tls-key-file=tls.key", "cannot read absent"),
        ("--tls-cert-file=tls.key --tls-key-file=tls.crt", "does not hold PEM certificates"),
        ("--tls-cert-file=tls.crt --tls-key-file=other.key", "not the certificate's own key"),
    ],
)
def test_a_bad_flag_or_file_gets_one_line(refusal, flags, said):
    assert said in refusal(flags)


@pytest.mark.parametrize("flag", ["--listen", "--ops-listen"])
def test_a_port_in_use_gets_one_line(refusal, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert refusal(f"{flag}={address}") == (
            f"error: cannot listen on {address}: Address already in use; "
            "stop what is using the port, or choose another"
        )


def test_a_read_only_file_system_gets_one_line(refusal, monkeypatch):
    read_only = "import tempfile; tempfile._candidate_tempdir_list = list; import webhook.__main__"
    monkeypatch.setattr(launcher, "COMMAND", (sys.executable, "-c", read_only))
    assert "mount one at /tmp" in refusal("")


def test_with_its_cluster_down_it_is_alive_unready_and_admits_pods_unchanged(alone):
    def readiness():
        status, text = loopback.get(alone.ops_port, "/readyz")
        return status == 503 and b"cannot reach the cluster" in text

    eventually(readiness)
    assert loopback.answers(alone.ops_port, "/healthz")
    answer = json.loads(alone.post(json.dumps(review(uid="early"))).data)
    assert answer["response"] == {"uid": "early", "allowed": True}
    assert any("check that it is up" in line["message"] for line in alone.logs())
    assert not any("exception" in line for line in alone.logs())


@pytest.mark.parametrize(
    ("text", "address"),
    [
        (":8443", ("", 8443)),
        ("localhost:1", ("localhost", 1)),
        ("[::1]:8443", ("::1", 8443)),
        ("fd00::7:8443", ("fd00::7", 8443)),
        ("[10.0.0.7]:8443", ("10.0.0.7", 8443)),
    ],
)
def test_addresses_are_read_as_a_manifest_would_spell_them(text, address):
    assert Address.parse(text) == address
    assert Address.parse(str(Address.parse(text))) == address


@pytest.mark.parametrize("text", ["", "host", "host:", "host:65536", "https://host:1", "host:٣"])
def test_anything_else_is_not_an_address(text):
    with pytest.raises(InvalidInput):
        Address.parse(text)
