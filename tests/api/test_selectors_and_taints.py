import msgspec
import pytest

from webhook.api.errors import InvalidInput
from webhook.api.objects import LabelSelector, Taint, Toleration
from webhook.api.selectors import parse_selector, selector_of
from webhook.scheduling import taints


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("app=web", True),
        ("app==web, tier in (a, b)", True),
        ("app!=web", False),
        ("missing!=x", True),
        ("tier notin (a)", False),
        ("app,!missing", True),
        ("!app", False),
        ("blank=", True),
    ],
)
def test_kubectl_selectors_match_and_print_back(text, matches):
    selector = parse_selector(text)
    assert selector.matches({"app": "web", "tier": "a", "blank": ""}) is matches
    assert parse_selector(str(selector)) == selector


@pytest.mark.parametrize("text", ["=x", "a=b,", "a in b", "a=b c", "a in (b"])
def test_a_bad_selector_says_where(text):
    with pytest.raises(InvalidInput, match="cannot read the selector at"):
        parse_selector(text)


def test_selectors_are_equal_however_they_are_written():
    expression = {"key": "app", "operator": "In", "values": ["web"]}
    both = {"matchLabels": {"app": "web"}, "matchExpressions": [expression]}
    assert selector_of(msgspec.convert(both, LabelSelector)) == parse_selector("app=web")


@pytest.mark.parametrize(
    ("toleration", "admitted"),
    [
        (Toleration("gpu", "Equal", "yes", "NoSchedule"), True),
        (Toleration("gpu", value="yes"), True),
        (Toleration("gpu", "Exists"), True),
        (Toleration(operator="Exists"), True),
        (Toleration("gpu", value="no"), False),
        (Toleration("gpu", "Exists", effect="NoExecute"), False),
        (Toleration("other", "Exists"), False),
    ],
)
def test_tolerations(toleration, admitted):
    on_node = [Taint("gpu", "yes", "NoSchedule"), Taint("soft", effect="PreferNoSchedule")]
    assert taints.admits(on_node, [toleration]) is admitted
