"""Running `ballast` as a user does."""

import os
import subprocess

from webhook.sandbox.launcher import COMMAND


def run_ballast(*arguments, timeout=120, **variables):
    """The finished process, with its output as text. Whatever happens, no traceback is shown."""
    command, environment = [*COMMAND, *arguments], os.environ | variables
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, env=environment)
    assert "Traceback" not in done.stderr, done.stderr
    return done
