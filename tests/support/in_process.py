"""Running `ballast` in the test's own process, where a new one for each answer is too slow."""

import contextlib
import gc
import io
import json
import subprocess
import sys
from functools import cache
from unittest import mock

from webhook.cli import app

_build = cache(app.build)


def call_ballast(*arguments, stdin=""):
    """As `run_ballast`. An exception that would be a traceback is raised."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    given = io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin.encode())))
    with (
        mock.patch.multiple(sys, argv=["ballast", *map(str, arguments)], stdin=given),
        mock.patch.object(app, "build", _build),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
    ):
        try:
            app.main.__wrapped__()
        except SystemExit as ended:
            status = ended.code
        finally:
            gc.enable()
    texts = (each.buffer.getvalue().decode() for each in (out, err))
    return subprocess.CompletedProcess(arguments, status, *texts)


def json_from(*arguments, stdin=""):
    done = call_ballast(*arguments, "-o", "json", stdin=stdin)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
