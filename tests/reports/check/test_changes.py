"""The 40 changes against the example snapshot."""

import pytest

from tests.reports.check.changes import HARMFUL, HARMLESS
from tests.reports.check.shop import Shop, ids_in, verdict_on


@pytest.mark.parametrize("name", HARMFUL)
def test_a_harmful_change_fails_with_its_finding(name):
    make, expected = HARMFUL[name]
    verdict = verdict_on(make(Shop()))
    assert not verdict["passes"]
    assert any(each.startswith(expected.format("shop")) for each in ids_in(verdict)), verdict[
        "findings"
    ]
    assert all(each["line"] and each["remedy"] for each in verdict["findings"])


@pytest.mark.parametrize("name", HARMLESS)
def test_a_harmless_change_passes(name):
    verdict = verdict_on(HARMLESS[name](Shop()))
    assert (verdict["findings"], verdict["oldFindings"], verdict["passes"]) == ([], [], True)
