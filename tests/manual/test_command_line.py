"""What every command has in common."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual.reference import commands
from tests.support.commands import run_ballast
from webhook.sandbox.launcher import COMMAND
from webhook.sandbox.processes import free_port

pytestmark = pytest.mark.slow

COMMANDS = dict(commands())
SHORT = {"--output": "-o", "--selector": "-l", "--all-namespaces": "-A"}


@pytest.mark.parametrize("path", COMMANDS)
def test_a_command_has_an_example_and_kubectls_flags(path):
    command = COMMANDS[path]
    assert path in command.help.partition("Example")[2]
    flags = {flag for parameter in command.params for flag in parameter.opts}
    assert ("--kubeconfig" in flags) == ("--context" in flags)
    assert all(short in flags for flag, short in SHORT.items() if flag in flags)


def test_the_list_of_commands_cuts_no_summary_short():
    assert "..." not in run_ballast("--help").stdout.partition("Commands:")[2]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "webhook", "serve", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    heavy = {"numpy", "kubernetes", "flask", "aiohttp", "cryptography", "highspy", "boto3"}
    assert ("typer" in imported, imported & heavy) == (True, set())


def test_the_shell_can_complete_a_command():
    asked = {"_BALLAST_COMPLETE": "complete_bash", "COMP_WORDS": "ballast exp", "COMP_CWORD": "1"}
    done = subprocess.run(COMMAND, env=os.environ | asked, capture_output=True, text=True)
    assert done.stdout.split() == ["explain"]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["capacity", "--colour"], 2, "No such option"),
        (["capacity", "-o", "xml"], 2, "'xml' is not one of"),
        (["capacity", "--kubeconfig", "missing"], 1, "no kubeconfig at missing; pass --kubeconfig"),
    ],
)
def test_a_mistake_gets_one_line_and_its_exit_code(arguments, status, words):
    done = run_ballast(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1)
    assert words in done.stderr


def test_an_unreachable_cluster_is_named_and_a_variable_stands_for_a_flag(
    control_plane, tmp_path, monkeypatch
):
    address = f"127.0.0.1:{free_port()}"
    working = Path(control_plane.kubeconfig).read_text()
    (tmp_path / "config").write_text(working.replace(f"127.0.0.1:{control_plane.port}", address))
    monkeypatch.setenv("BALLAST_KUBECONFIG", str(tmp_path / "config"))
    done = run_ballast("capacity")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"cannot reach the cluster at https://{address} (Connection refused)" in done.stderr


def test_a_character_that_the_terminal_lacks_is_escaped(tmp_path, monkeypatch):
    catalog = tmp_path / "rack.csv"
    catalog.write_text("instance_type,on_demand_usd_per_hour,vcpu,memory_mib\ngroß,1,8,32768\n")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    done = run_ballast("plan", "examples/capacity/worker.yaml", "--catalog", catalog)
    assert "gro\\xdf" in done.stdout


def test_a_reader_that_stops_early_is_no_error():
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([*COMMAND, "catalog", "--example"], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert b"Traceback" not in done.stderr
    assert b"Exception" not in done.stderr
