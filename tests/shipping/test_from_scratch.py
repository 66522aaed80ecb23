"""Installs that fetch their own dependencies, as on a machine with no compiler.

The image is built, and run, in tests/real_nodes.
"""

import re
import sys
import tomllib
import venv

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.installs import CHECKOUT, IMAGE_PYTHON, assert_demo_outcome, run

pytestmark = pytest.mark.packaging

PYTHONS = ("3.11", IMAGE_PYTHON)
# That of RHEL 8, the oldest system in wide use.
GLIBC_MINOR = 28


def locked(lock, python, machine="x86_64"):
    """Each requirement that applies there, with its hashes. pip would apply this machine's."""
    environment = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "platform_machine": machine,
    }
    for entry in (CHECKOUT / ".lock" / lock).read_text().replace("\\\n", "").splitlines():
        requirement = Requirement(entry.partition("--hash")[0])
        if not requirement.marker or requirement.marker.evaluate(environment):
            requirement.marker = None
            yield requirement, re.findall(r"--hash=\S+", entry)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Shared, so that a wheel for any platform is downloaded once."""
    return tmp_path_factory.mktemp("wheels")


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
@pytest.mark.parametrize(
    ("lock", "python"), [*(("image.txt", python) for python in PYTHONS), ("dev.txt", "3.11")]
)
def test_every_locked_package_has_a_wheel(lock, python, machine, wheels, tmp_path):
    lines = [f"{each} {' '.join(hashes)}\n" for each, hashes in locked(lock, python, machine)]
    (tmp_path / lock).write_text("".join(lines))
    glibcs = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, GLIBC_MINOR + 1))]
    run(
        *(sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--require-hashes"),
        *("--only-binary=:all:", f"--python-version={python}", f"--dest={wheels}"),
        *(f"--platform={glibc}_{machine}" for glibc in glibcs),
        f"--requirement={lock}",
        cwd=tmp_path,
    )


@pytest.mark.parametrize("python", PYTHONS)
def test_the_images_lock_holds_every_required_dependency(python):
    versions = {
        canonicalize_name(each.name): str(each.specifier).removeprefix("==")
        for each, _ in locked("image.txt", python)
    }
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    for wanted in map(Requirement, project["dependencies"]):
        version = versions.get(canonicalize_name(wanted.name))
        assert version, f"{wanted} is not locked; run `make lock`"
        assert version in wanted.specifier, f"{wanted} is locked at {version}; run `make lock`"


def test_the_last_commit_installs_from_its_git_url_and_runs_the_demo(tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    url = CHECKOUT.as_uri().replace("file://", "git+file://localhost")  # Older pips want a host.
    install = (tmp_path / "env/bin/pip", "install", "--no-compile", "--only-binary=:all:")
    run(*install, f"kube-ballast[sandbox] @ {url}", cwd=tmp_path)
    assert_demo_outcome(run(tmp_path / "env/bin/ballast", "demo", cwd=tmp_path).stdout)
