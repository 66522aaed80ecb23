"""A manifest that cannot be read is named, and never passes."""

import json

import pytest

from tests.reports.check.shop import (
    EXAMPLE,
    Shop,
)
from tests.support.in_process import call_ballast
from tests.support.volumes import storage_class

SHOP = Shop()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("# helm printed nothing\n", "no object in standard input"),
        ("replicaCount: 3\n", "has no `kind`"),
        (json.dumps(SHOP.budget("web", minAvailable="2")), "no quotes"),
        (json.dumps(SHOP.budget("web", minAvailable=1, maxUnavailable=1)), "not both"),
        (json.dumps(SHOP.web(strategy={"type": "Rolling"})), "there is no 'Rolling'"),
        (json.dumps(SHOP.budget("web") | {"kind": "podDisruptionBudget"}), "write the kind as"),
        (json.dumps(storage_class("zonal") | {"kind": "Storageclass"}), "write the kind as"),
        (json.dumps(SHOP.web(2**31 - 1)), "at most 150,000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_manifest_never_passes(text, words):
    done = call_ballast("check", "-", "--snapshot", EXAMPLE, stdin=text)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr
