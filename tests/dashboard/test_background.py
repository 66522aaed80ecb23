"""No request waits for a slow answer."""

from math import inf
from threading import Event

import pytest

from tests.support.waiting import eventually
from webhook.dashboard.background import BackgroundAnswers


def test_the_last_answer_is_given_while_the_next_is_worked_out():
    may_finish, asked = Event(), []

    def work(question):
        asked.append(question)
        if len(asked) > 1:
            may_finish.wait()
        return len(asked)

    answers = BackgroundAnswers(work, rest=0)
    assert eventually(lambda: answers.get("zone a")).answer == 1
    assert answers.get("zone a").answer == 1
    assert answers.get("zone b") is None
    eventually(lambda: asked, ["zone a", "zone a"])
    may_finish.set()
    assert eventually(lambda: answers.get("zone b")).answer == 3


def test_an_error_reaches_each_request_and_the_work_is_not_repeated_while_it_rests():
    asked = []

    def work(question):
        asked.append(question)
        raise ValueError(question)

    answers = BackgroundAnswers(work, rest=inf)
    for _ in range(2):
        with pytest.raises(ValueError, match="zone a"):
            eventually(lambda: answers.get("zone a"))
    assert asked == ["zone a"]
