"""Works out slow answers on a thread of their own, so that no request has to wait for one.

The page takes a request that gets no reply for a few seconds to mean that the dashboard has hung.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from threading import Lock, Thread
from typing import Generic, NamedTuple, TypeVar

Q = TypeVar("Q")
A = TypeVar("A")

# A request waits this many seconds for an answer. That is enough for any answer in a small cluster.
_PATIENCE = 0.5


class Aged(NamedTuple, Generic[A]):
    answer: A
    age_seconds: int  # The time since the work on this answer began.


class _Finished(NamedTuple, Generic[Q, A]):
    question: Q
    outcome: Future[A]  # It holds the answer, or the error that the work raised.
    started: float
    seconds: float


class BackgroundAnswers(Generic[Q, A]):
    """Keeps the answer to the latest question, and works on one question at a time.

    An answer is reused for `rest` times as long as it took to work out. This limits the share of a
    core that an open page uses.
    """

    def __init__(self, work: Callable[[Q], A], rest: float) -> None:
        self._work, self._rest, self._lock = work, rest, Lock()
        self._worker: Thread | None = None
        self._last: _Finished[Q, A] | None = None

    def get(self, question: Q) -> Aged[A] | None:
        """Return the newest answer to `question`, or None if the first one is not ready yet."""
        with self._lock:
            known = self._finished(question)
            if not (self._worker and self._worker.is_alive()) and self._is_due(known):
                self._worker = Thread(target=self._run, args=(question,), daemon=True)
                self._worker.start()
            worker = self._worker
        if worker and (known is None or known.seconds < _PATIENCE):
            worker.join(_PATIENCE)
        if (known := self._finished(question) or known) is None:
            return None
        return Aged(known.outcome.result(), int(time.monotonic() - known.started))

    def _finished(self, question: Q) -> _Finished[Q, A] | None:
        last = self._last
        return last if last and last.question == question else None

    def _is_due(self, known: _Finished[Q, A] | None) -> bool:
        return known is None or time.monotonic() > known.started + (1 + self._rest) * known.seconds

    def _run(self, question: Q) -> None:
        started, outcome = time.monotonic(), Future[A]()
        try:
            outcome.set_result(self._work(question))
        except Exception as error:
            outcome.set_exception(error)
        self._last = _Finished(question, outcome, started, time.monotonic() - started)
