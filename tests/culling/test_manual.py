import re
from pathlib import Path

import yaml

from tests.culling.harness import UNSET
from webhook.culling.evidence import ProblemCause
from webhook.culling.notebook import Key
from webhook.culling.reasons import State, StopRule

MANUAL = Path(__file__).parents[2] / "docs/culling.md"
PAGES = [MANUAL, MANUAL.with_name("jupyterhub.md"), MANUAL.with_name("reference.md")]


def test_the_manual_names_every_setting_annotation_and_reason():
    documented = set(re.findall(r"`([\w./-]+)[`{]", "".join(page.read_text() for page in PAGES)))
    assert {*UNSET, *Key, *ProblemCause, *State, *StopRule} - documented == set()


def test_the_dry_run_previews_the_limits_that_the_example_turns_on():
    example = yaml.safe_load((MANUAL.parents[1] / "examples/culling/settings.yaml").read_text())
    previewed = re.search(r"^ +env (.*) \\$", MANUAL.read_text(), re.MULTILINE)[1].split()
    assert (
        dict(each.split("=") for each in previewed) | {"ENABLE_CULLING": "true"} == example["data"]
    )
