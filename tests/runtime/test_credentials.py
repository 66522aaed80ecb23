"""The callers' Secret and the webhooks' token, on a real API server and a virtual clock."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.waiting import eventually
from webhook.api.names import Names
from webhook.api.webhook_entries import token_of
from webhook.kube.client import NotFound, connect
from webhook.kube.resources import MUTATING_WEBHOOKS, SECRETS, VALIDATING_WEBHOOKS
from webhook.kube.secrets import StoredSecret
from webhook.runtime.credentials import (
    CERTIFICATE_OVERLAP,
    TIME_TO_SPREAD,
    TOKEN_OVERLAP,
    CallerCredentials,
)
from webhook.tls.authority import issue_client, new_authority
from webhook.tls.keychain import Keychain

NAMES = Names("guarded")


class Install:
    """One in the test's namespace, whose webhooks have no rules, and so are never called."""

    def __init__(self, cluster):
        self.cluster, self.client, self.now = cluster, cluster.client, 0.0

    def declare(self):
        self.remove()
        for kind, path in (
            (MUTATING_WEBHOOKS, "/mutate"),
            (VALIDATING_WEBHOOKS, "/validate-binding"),
        ):
            service = {"namespace": self.cluster.namespace, "name": NAMES.base, "path": path}
            entry = {"name": "hook.example.com", "clientConfig": {"service": service}}
            entry |= {"sideEffects": "None", "admissionReviewVersions": ["v1"]}
            self.client.create(kind, {"metadata": {"name": NAMES.base}, "webhooks": [entry]})

    def remove(self):
        for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            with suppress(NotFound):
                self.client.delete(kind, NAMES.base)

    def replica(self, client=None):
        home = self.cluster.namespace
        return CallerCredentials(client or self.client, Keychain([]), home, NAMES, lambda: self.now)

    def started(self):
        replica = self.replica()
        replica.step()
        assert replica.problem is None
        return replica

    def after(self, seconds, *replicas):
        self.now += seconds
        for replica in replicas:
            replica.step()

    def secret(self):
        return StoredSecret(self.client, self.cluster.namespace, NAMES.callers)

    def published(self):
        (token,) = {
            token_of(self.client.get(kind, NAMES.base)["webhooks"][-1])
            for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)
        }
        return token and token.encode()

    def run_two_revisions(self):
        """A rollout of its Deployment that is stuck, with the old pod Ready."""
        self.cluster.add_node("only")
        own = self.cluster.deploy(NAMES.base, replicas=1)
        stuck = '-p={"spec":{"template":{"spec":{"nodeSelector":{"nowhere":"true"}}}}}'
        self.cluster.kubectl("patch", f"deployment/{NAMES.base}", stuck)
        eventually(lambda: len(own.pods()), 2)
        return own


@pytest.fixture
def install(cluster):
    install = Install(cluster)
    install.declare()
    yield install
    install.remove()


def test_replicas_that_start_together_agree_on_one_token(install):
    replicas = [install.replica() for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(CallerCredentials.step, replicas))
    install.after(0, *replicas)
    assert {each.tokens.current for each in replicas} == {install.published()}
    assert all(each.ready and not each.is_upgrading for each in replicas)


def test_a_new_token_is_used_once_all_know_it_and_the_old_one_then_lapses(install):
    first, second = install.started(), install.started()
    old, certificate = install.published(), first.scheduler_certificates.current
    install.secret().write({k: v for k, v in install.secret().data.items() if k != "token"})

    install.after(0, first)
    late = install.started()
    assert (install.published(), first.token_in_use, late.ready) == (old, old.decode(), False)
    install.after(TIME_TO_SPREAD / 2, second)
    install.after(TIME_TO_SPREAD / 2, first, second, late)
    new = install.published()
    assert new != old
    assert all(new in each.tokens and each.ready for each in (first, second, late))
    assert all(old in each.tokens for each in (first, second))

    install.after(TOKEN_OVERLAP)  # With no step, as when the API server is down.
    assert not any(old in each.tokens for each in (first, second, late))
    assert first.scheduler_certificates.current == certificate


def test_a_replaced_scheduler_certificate_lapses(install):
    replica = install.started()
    old = replica.scheduler_certificates.current
    install.client.delete(SECRETS, NAMES.callers, install.cluster.namespace)
    install.after(0, replica)
    install.after(CERTIFICATE_OVERLAP - 1, replica)
    assert old in replica.scheduler_certificates
    install.after(1, replica)
    assert old not in replica.scheduler_certificates


@pytest.mark.parametrize("damage", [b"", b"short", b"UPPER" * 8, b"\xff" * 40, b"a/" * 20])
def test_an_unusable_credential_is_replaced_and_a_sound_one_is_kept(install, damage):
    own = issue_client(new_authority(), "mine")
    theirs = {"scheduler.crt": own.certificate_pem, "scheduler.key": own.key_pem, "note": b"kept"}
    install.secret().write(theirs | {"token": damage})
    install.started()
    assert install.secret().data == theirs | {"token": install.published()}

    install.secret().write({"token": b"a" * 32 + b"\n", "scheduler.crt": damage})
    install.after(TIME_TO_SPREAD, install.started())
    assert install.published() == b"a" * 32
    assert b"CERTIFICATE" in install.secret().data["scheduler.crt"]


def test_a_replaced_configuration_is_mended_and_a_deleted_one_stays_deleted(install):
    replica = install.started()
    token = install.published()
    install.declare()
    install.after(0, replica)
    assert install.published() == token
    install.remove()
    install.after(0, replica)
    with pytest.raises(NotFound):
        install.published()


def test_the_plain_paths_stay_until_the_last_older_replica_is_gone(install):
    own = install.run_two_revisions()
    replica = install.started()
    install.after(10 * TOKEN_OVERLAP, replica)
    assert (replica.ready, replica.is_upgrading, install.published()) == (True, True, None)

    own.scale(0)
    install.after(1, replica)
    assert install.published() == replica.tokens.current
    assert replica.is_upgrading  # The API server has yet to learn of the new path.
    install.after(TOKEN_OVERLAP, replica)
    assert not replica.is_upgrading


def test_no_later_rollout_opens_the_routes(install):
    install.started()
    install.run_two_revisions()
    install.client.delete(SECRETS, NAMES.callers, install.cluster.namespace)
    assert not install.started().is_upgrading
    install.declare()
    assert not install.started().is_upgrading


def test_a_missing_right_is_named_and_keeps_the_replica_unready(install):
    cluster = install.cluster
    replica = install.replica(connect(cluster.sandbox.kubeconfig_for(cluster.namespace, "default")))
    replica.step()
    assert "cannot get resource" in replica.problem
    assert not replica.ready
