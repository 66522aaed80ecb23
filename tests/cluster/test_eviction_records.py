"""Budgets and opt-outs are read as the tools that define them read them."""

import pytest

from tests.support.builders import World, bare
from webhook.api.timestamps import format_timestamp
from webhook.cluster import eviction_terms as terms
from webhook.cluster.budgets import budgets_covering
from webhook.cluster.kinds import Kind


@pytest.mark.parametrize(
    ("notes", "opt_out"),
    [
        ({}, None),
        ({terms.DO_NOT_DISRUPT: "true"}, terms.DO_NOT_DISRUPT),
        ({terms.DO_NOT_DISRUPT: "1h30m"}, terms.DO_NOT_DISRUPT),
        ({terms.DO_NOT_DISRUPT: "30m"}, None),
        ({terms.DO_NOT_DISRUPT: "for ever"}, None),
        ({terms.SAFE_TO_EVICT: "false"}, terms.SAFE_TO_EVICT),
        ({terms.SAFE_TO_EVICT: "on-completion"}, terms.SAFE_TO_EVICT),
        ({terms.SAFE_TO_EVICT: "true"}, None),
        ({terms.PREFER_NO_EVICTION: ""}, terms.PREFER_NO_EVICTION),
        ({terms.PREFER_NO_EVICTION: "", terms.EVICT: ""}, None),
        ({terms.DO_NOT_DISRUPT: "true", terms.EVICT: ""}, terms.DO_NOT_DISRUPT),
    ],
)
def test_the_opt_out_of_a_pod_that_started_an_hour_ago(notes, opt_out):
    world = World(a=1)
    pod = bare(annotations=notes) | {"status": {"startTime": format_timestamp(world.now - 3600)}}
    assert world.see(pod, "a-0").eviction.opt_out(world.now) == opt_out


def test_local_volumes_are_kept_unless_listed_or_in_memory():
    volumes = [
        {"name": "cache", "emptyDir": {}},
        {"name": "data", "emptyDir": {}},
        {"name": "shm", "emptyDir": {"medium": "Memory"}},
        {"name": "logs", "hostPath": {"path": "/var/log"}},
    ]
    pod = bare(volumes=volumes, annotations={terms.DISPOSABLE_VOLUMES: "tmp, cache"})
    read = World(a=1).see(pod, "a-0").eviction
    assert (read.kept_empty_dirs, read.kept_host_paths) == (("data",), ("logs",))


def test_an_empty_selector_covers_the_namespace_and_an_absent_one_nothing():
    world = World(a=1)
    selectors = {"all": {}, "none": None, "other": {"matchLabels": {"app": "other"}}}
    for name, selector in selectors.items():
        metadata = {"name": name, "namespace": "default"}
        world.put(Kind.BUDGETS, {"metadata": metadata, "spec": {"selector": selector}})
    pod = world.see(bare(), "a-0")
    assert [each.name for each in budgets_covering(world.view.budgets, pod.identity)] == ["all"]
