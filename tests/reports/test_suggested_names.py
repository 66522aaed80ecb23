"""What is offered for copying replaces nothing of the user's, and goes where Ballast runs."""

import yaml

from tests.support.builders import World, replica
from webhook.culling.summary import UNCHECKED, Summary
from webhook.reports.findings import find
from webhook.reports.workloads import survey_workloads


def offered(world, notebooks=()):
    found = find(world.view, survey_workloads(world.view), [], notebooks)
    return "---\n".join(each.policy for each in found)


def test_workloads_with_like_names_get_policies_of_their_own():
    world = World(a=1, b=1)
    for name in ("web.v1", "web-v1", "w" * 60 + "1", "w" * 60 + "2"):
        world.place(replica(name), a=2)
    names = {each["metadata"]["name"] for each in yaml.safe_load_all(offered(world))}
    assert (len(names), max(map(len, names))) == (4, 63)


def test_a_policy_that_was_applied_and_then_edited_is_not_offered_again():
    world = World(a=1, b=1)
    world.place(replica(), a=2)
    name = yaml.safe_load(offered(world))["metadata"]["name"]
    world.add_policy(name, podSelector={"matchLabels": {"tier": "edited"}})
    assert offered(world) == ""


def test_the_cullers_settings_go_to_its_namespace_and_restart_its_deployment():
    world, idle = World(a=1), [Summary("team", "draft", UNCHECKED, 9 * 3600, None, 0, "")]
    assert yaml.safe_load(offered(world, idle))["metadata"]["namespace"] == "ballast-system"
    for name, namespace in (("ballast", "123"), ("ballast-culler", "culling")):
        pod = replica(f"our-{name}", labels={"app.kubernetes.io/name": name})
        pod["metadata"]["namespace"] = namespace
        world.see(pod, "a-0")
        assert yaml.safe_load(offered(world, idle))["metadata"]["namespace"] == namespace
        assert f"-n {namespace} rollout restart deployment/our-{name}\n" in offered(world, idle)
