"""Ballast as installed by pip, away from the checkout."""

import os
import re
import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
(IMAGE_PYTHON,) = set(re.findall(r"FROM python:([\d.]+)", (CHECKOUT / "Dockerfile").read_text()))


def run(*argv, cwd, timeout=280):
    """Run a command that must succeed, with nothing on its path that leads to the checkout."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(argv, cwd=cwd, env=env, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def rows(output):
    return [line.split() for line in output.splitlines()]


def assert_demo_outcome(output):
    table = rows(output)
    assert ["Ballast", "30", "10", "10", "10", "30"] in table, output
    assert ["Ballast", "6", "2", "2", "2", "6"] in table, output
    assert ["stock", "30", "10", "10", "10", "0"] in table, output
    assert ["Ballast", "c", "is", "back", "3", "3", "3", "3"] in table, output

    assert ["stock", "api", "none", "0", "moved"] in table, output
    assert ["stock", "queue", "maxUnavailable:", "0", "1", "blocks", "the", "drain"] in table, (
        output
    )
    assert ["Ballast", "api", "none", "1", "moved"] in table, output
    assert ["Ballast", "queue", "maxUnavailable:", "0", "1", "moved"] in table, output

    assert ["primary", "5", "database-0", "Scheduled"] in table, output
    assert ["report", "2", "none", "FailedScheduling"] in table, output
    assert "headroom" in output.partition("Event on report:")[2].splitlines()[0].lower()

    notebooks = {row[0]: row[-2:] for row in table if row}
    assert notebooks["forgotten"][0] == "stopped", output
    assert notebooks["training"] == ["active", "-"], output
    assert notebooks["unreachable"] == ["unknown", "-"], output
