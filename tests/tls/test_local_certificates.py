"""`ballast certs`, and how replicas verify each other with what it writes."""

import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa

from webhook.api.errors import InvalidInput
from webhook.runtime.certificates import Files
from webhook.sandbox.launcher import COMMAND
from webhook.tls.authority import KeyPair, hosts_of, is_signed_by, issue_server, new_authority
from webhook.tls.keychain import Keychain, Material
from webhook.tls.local import write_set

SERVICE = "ballast.ballast-system.svc"
CA = new_authority()


def read(directory, stem):
    return KeyPair.from_pem(*((directory / f"{stem}.{end}").read_bytes() for end in ("crt", "key")))


def keychain(pair, trusted=CA):
    chain = Keychain([SERVICE])
    chain.load(Material(pair.certificate_pem, pair.key_pem, trusted and trusted.certificate_pem))
    return chain


def can_call(follower, leader):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        pool.submit(lambda: leader.accept(listener.accept()[0]).close())
        try:
            follower.connect(*listener.getsockname(), timeout=30).close()
        except ssl.SSLError:
            return False
        return True


def test_it_writes_private_files_for_the_service_and_loopback(tmp_path):
    argv = [*COMMAND, "certs", "--host=ballast.example.com", "--client=kube-apiserver"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=True)
    directory = tmp_path / "certs"
    assert {tmp_path / line for line in done.stdout.split()} == set(directory.iterdir())
    assert {path.stat().st_mode & 0o777 for path in directory.iterdir()} == {0o600}
    served = read(directory, "tls").certificate
    assert hosts_of(served) >= {SERVICE, "localhost", "127.0.0.1", "ballast.example.com"}
    assert is_signed_by(read(directory, "client").certificate, read(directory, "ca").certificate)


def test_writing_again_renews_the_leaf_and_keeps_the_ca(tmp_path):
    write_set(tmp_path, [SERVICE], None, timedelta(days=1))
    authority, leaf = read(tmp_path, "ca"), read(tmp_path, "tls")
    write_set(tmp_path, [SERVICE], None, timedelta(days=1))
    assert read(tmp_path, "ca") == authority
    assert read(tmp_path, "tls") != leaf


def test_renewing_keeps_every_name_even_under_a_new_ca(tmp_path):
    write_set(tmp_path, [SERVICE, "example.com", "10.0.0.7"], "scheduler", timedelta(days=1))
    for name in ("ca.crt", "ca.key"):
        (tmp_path / name).unlink()
    write_set(tmp_path, [SERVICE], None, timedelta(days=1))
    assert hosts_of(read(tmp_path, "tls").certificate) == {SERVICE, "example.com", "10.0.0.7"}
    client = read(tmp_path, "client").certificate
    assert client.subject.rfc4514_string() == "CN=scheduler"
    assert is_signed_by(client, read(tmp_path, "ca").certificate)


@pytest.mark.parametrize("stem", ["tls", "client"])
def test_a_key_from_another_issuer_is_never_overwritten(tmp_path, stem):
    theirs = issue_server(new_authority("corporate"), ["example.com"])
    written = theirs.write(tmp_path, stem)
    with pytest.raises(InvalidInput, match="not from `ballast certs`"):
        write_set(tmp_path, [SERVICE], "scheduler", timedelta(days=1))
    assert (set(tmp_path.iterdir()), read(tmp_path, stem)) == (set(written), theirs)


def test_somebody_elses_ca_is_never_overwritten(tmp_path):
    (tmp_path / "ca.crt").write_text("theirs")
    with pytest.raises(InvalidInput, match=r"ca\.key is missing"):
        write_set(tmp_path, [SERVICE], None, timedelta(days=1))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_url_is_not_a_host(tmp_path):
    with pytest.raises(InvalidInput, match="without scheme or port"):
        write_set(tmp_path, ["https://ballast:8443"], None, timedelta(days=1))


@pytest.mark.parametrize(
    ("authority", "host", "trusted"),
    [
        (CA, SERVICE, True),
        (CA, "127.0.0.1", True),
        (CA, "other.ballast-system.svc", False),
        (new_authority(), SERVICE, False),
    ],
)
def test_a_peer_must_chain_to_the_ca_and_name_the_service_or_its_host(authority, host, trusted):
    follower = keychain(issue_server(CA, [SERVICE]))
    assert can_call(follower, keychain(issue_server(authority, [host]))) == trusted


def test_without_a_ca_a_peer_must_show_the_same_certificate():
    ours = issue_server(CA, [SERVICE])
    assert can_call(keychain(ours, None), keychain(ours))
    assert not can_call(keychain(ours, None), keychain(issue_server(CA, [SERVICE])))


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-16", "\r\n"), ("utf-8-sig", "\n"), ("ascii", "\r")]
)
def test_files_are_read_however_they_were_saved(tmp_path, encoding, newline):
    files = issue_server(CA, [SERVICE]).write(tmp_path, "tls")
    for path in files:
        path.write_text(path.read_text(), encoding, newline=newline)
    source = Files(Keychain([SERVICE]), *files)
    source.step()
    assert (source.problem, source.has_certificate) == (None, True)


def test_a_weak_key_is_not_mistaken_for_a_wrong_one():
    key, start = rsa.generate_private_key(65537, 1024), datetime.now(UTC)
    name, end = CA.certificate.subject, start + timedelta(days=1)
    unsigned = x509.CertificateBuilder(name, name, key.public_key(), 1, start, end)
    with pytest.raises(InvalidInput, match="too weak"):
        keychain(KeyPair(unsigned.sign(CA.key, hashes.SHA256()), key))
