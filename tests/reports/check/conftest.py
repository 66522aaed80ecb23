import json

import pytest

from tests.reports.check.shop import EXAMPLE


@pytest.fixture
def edited(tmp_path):
    """The example snapshot, after a function has changed its lists, which it gets by kind."""

    def write(edit):
        whole = json.loads(EXAMPLE.read_text())
        lists = reversed(whole["items"])  # Of two lists of ConfigMaps, the first is the view's.
        edit({each["kind"].removesuffix("List"): each["items"] for each in lists})
        for each in whole["items"]:
            each.pop("served", None)
        (path := tmp_path / "edited.json").write_text(json.dumps(whole))
        return path

    return write
