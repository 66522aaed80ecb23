"""The release workflow runs only on GitHub, so check here all that can be checked without it."""

import os
import subprocess
import tomllib

import pytest
import yaml

from tests.support.installs import CHECKOUT, run
from webhook.sandbox import programs

pytestmark = pytest.mark.packaging

WORKFLOW = CHECKOUT / ".github/workflows/release.yaml"
VERSION = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]


@pytest.fixture
def step(tmp_path):
    """Runs one step's script as the runner would, in a folder that links to the checkout."""
    for name in ("manifests", "pyproject.toml"):
        (tmp_path / name).symlink_to(CHECKOUT / name)
    steps = yaml.safe_load(WORKFLOW.read_text())["jobs"]["release"]["steps"]
    runner = {
        "PATH": f"{programs.install(programs.HELM)}:{CHECKOUT}/.venv/bin:{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_ENV": str(tmp_path / "env"),
        "REGISTRY": "registry.example.com/team",
    }

    def step(name, **env):
        (script,) = (each["run"] for each in steps if each.get("name") == name)
        argv = ["bash", "-eo", "pipefail", "-c", script]
        return subprocess.run(argv, cwd=tmp_path, env=runner | env, capture_output=True, text=True)

    return step


@pytest.mark.parametrize("workflow", [WORKFLOW, CHECKOUT / "examples/check/github-actions.yaml"])
def test_actionlint_finds_nothing(workflow):
    folder = programs.install(("actionlint", "shellcheck"))
    run(folder / "actionlint", f"-shellcheck={folder / 'shellcheck'}", workflow, cwd=CHECKOUT)


def test_only_the_projects_own_version_is_published(step, tmp_path):
    wrong = step("Check the versions", PUBLISH="true", GITHUB_REF_NAME="v99.0.0")
    assert (wrong.returncode, VERSION in wrong.stdout) == (1, True)
    assert step("Check the versions", PUBLISH="true", GITHUB_REF_NAME=f"v{VERSION}").returncode == 0
    assert (tmp_path / "env").read_text() == f"VERSION={VERSION}\n"


def test_the_published_chart_pulls_the_published_image(step, tmp_path):
    done = step("Build the chart", VERSION="1.2.3")
    assert done.returncode == 0, done.stderr
    assert 'image: "registry.example.com/team/kube-ballast:1.2.3"' in done.stdout
    assert list(tmp_path.glob("dist/*-1.2.3.tgz"))
