"""The authenticated copy of a webhook entry, as a function of the declared one."""

import pytest

from webhook.api.webhook_entries import SUPERSEDED, token_of, with_token, without_tokens

MINE = {"name": "not-jobs", "expression": "true"}


def declared(path="/mutate", namespace="home", **fields):
    service = {"namespace": namespace, "name": "ballast", "path": path}
    entry = {"name": "spread.example.com", "failurePolicy": "Ignore"}
    return entry | {"clientConfig": {"service": service}} | fields


def copy(path="/mutate/abc", **fields):
    return declared(path, name="authenticated.spread.example.com", **fields)


def off(entry):
    return entry | {"matchConditions": [*entry.get("matchConditions", ()), SUPERSEDED]}


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        ([declared()], [off(declared()), copy()]),
        (
            [declared("/validate-binding")],
            [off(declared("/validate-binding")), copy("/validate-binding/abc")],
        ),
        ([off(declared()), copy("/mutate/old")], [off(declared()), copy()]),
        ([copy(), declared()], [off(declared()), copy()]),
        (
            [off(declared(timeoutSeconds=1)), copy(rules=["stale"])],
            [off(declared(timeoutSeconds=1)), copy(timeoutSeconds=1)],
        ),
        (
            [declared(matchConditions=[MINE])],
            [off(declared(matchConditions=[MINE])), copy(matchConditions=[MINE])],
        ),
        ([declared(failurePolicy="Fail")], [off(declared(failurePolicy="Fail")), copy()]),
        (
            [declared(clientConfig={"url": "https://host:1/mutate"})],
            [
                off(declared(clientConfig={"url": "https://host:1/mutate"})),
                copy(clientConfig={"url": "https://host:1/mutate/abc"}),
            ],
        ),
        ([copy()], []),
        ([off(declared("/other")), copy()], [declared("/other")]),
        ([declared(namespace="elsewhere")], [declared(namespace="elsewhere")]),
    ],
)
def test_the_copy_follows_the_declared_entry(given, wanted):
    assert with_token(given, "home", "abc") == wanted
    assert with_token(wanted, "home", "abc") == wanted


def test_a_token_is_read_from_a_path_and_kept_out_of_an_error():
    assert (token_of(copy()), token_of(declared())) == ("abc", None)
    error = 'Post "https://ballast.home.svc:443/mutate/abc123?timeout=2s": EOF'
    assert (
        without_tokens(error) == 'Post "https://ballast.home.svc:443/mutate/TOKEN?timeout=2s": EOF'
    )
