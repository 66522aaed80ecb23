"""Progress bars go to a terminal, and leave the results and the errors as they are."""

import io
import sys

import pytest

from webhook.cli import output


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_nested_bars_end_with_the_outermost_and_leave_standard_output_alone(monkeypatch, capsys):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    output._bars.cache_clear()
    unfinished = output.tracked(range(20), "Reading [red]pods")

    def fail_halfway():
        with output.progress_bar("Checking"):
            print(next(unfinished))
            raise ValueError("halfway")

    with pytest.raises(ValueError, match="halfway"):
        fail_halfway()
    assert (sys.stderr, capsys.readouterr().out) == (terminal, "0\n")
    assert "Reading [red]pods" in terminal.getvalue()
    unfinished.close()
    output._bars.cache_clear()
