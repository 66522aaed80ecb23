import json
import logging

import pytest

from tests.support.serving import review
from webhook.server import logs

pytestmark = pytest.mark.slow


def record(created=0.0, **extra):
    fields = {"name": "webhook.runtime.x", "levelno": logging.INFO, "levelname": "INFO"}
    return logging.makeLogRecord(fields | {"msg": "a\nb", "created": created} | extra)


def test_a_record_is_one_line_with_its_fields():
    line = logs.JsonFormatter().format(record(uid="u-1"))
    assert "\n" not in line
    assert json.loads(line) == {
        "time": "1970-01-01T00:00:00.000Z",
        "level": "info",
        "logger": "runtime.x",
        "message": "a\nb",
        "uid": "u-1",
    }


def test_a_flood_is_cut_short_and_its_size_reported():
    throttle = logs.Throttle()
    assert sum(throttle.filter(record()) for _ in range(1000)) == logs.LINES_PER_WINDOW
    assert throttle.filter(record(lineno=99))
    later = record(created=logs.WINDOW)
    assert throttle.filter(later)
    assert later.dropped == 1000 - logs.LINES_PER_WINDOW


def test_logs_name_the_request_but_hold_no_environment_or_key(start_alone):
    replica = start_alone("--log-level=debug", "--leader-elect")
    sent = review(uid="find-me")
    sent["request"]["object"]["spec"]["containers"][0]["env"] = [{"name": "K", "value": "hunter2"}]
    text = json.dumps(sent)
    assert replica.post(text).status == 200
    assert replica.post(text[:-1]).status == 400

    (line,) = [line for line in replica.logs() if line.get("uid") == "find-me"]
    assert (line["message"], line["reason"]) == ("failing open", "NoLeader")
    assert line["logger"] == "server.dispatch"
    assert "hunter2" not in replica.process.output()
    key_line = (replica.directory / "tls.key").read_text().splitlines()[1]
    assert key_line not in replica.process.output()
