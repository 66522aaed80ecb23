"""Runs background loops, and restarts the ones that die."""

import logging
import time
from collections.abc import Callable
from threading import Event, Thread

from prometheus_client import Counter

from webhook.kube.errors import ApiError

log = logging.getLogger(__name__)

RESTARTS = Counter(
    "ballast_loop_restarts_total", "Restarts of a background loop after a bug crashed it.", ["loop"]
)

_MAX_BACKOFF = 30.0


class Supervisor:
    def __init__(self) -> None:
        self._stop = Event()
        self._threads: list[Thread] = []

    @property
    def healthy(self) -> bool:
        """False once a loop is dead for good, which only a restart of the process can fix."""
        return self._stop.is_set() or all(thread.is_alive() for thread in self._threads)

    def spawn(self, name: str, loop: Callable[[Event], None]) -> None:
        """Keep `loop` running until the event that it is given is set."""
        thread = Thread(target=self._keep, args=(name, loop), name=name, daemon=True)
        thread.start()
        self._threads.append(thread)

    def every_while(
        self,
        wanted: Callable[[], bool],
        name: str,
        period: float,
        step: Callable[[], None],
        pause: Callable[[], None] = lambda: None,
    ) -> None:
        """Like `every`, but call `pause` instead of `step` while `wanted` is false."""
        self.every(name, period, lambda: step() if wanted() else pause())

    def every(self, name: str, seconds: float, step: Callable[[], object]) -> None:
        """Call `step` with a pause between calls. After an API error, the next call retries."""

        def loop(stop: Event) -> None:
            reported = ""
            while not stop.is_set():
                try:
                    step()
                    reported = ""
                except ApiError as error:
                    if str(error) != reported:
                        log.warning("%s: %s", name, error)
                    reported = str(error)
                stop.wait(seconds)

        self.spawn(name, loop)

    def stop(self, wait: float = 0.0) -> None:
        """Ask every loop to end. One that is blocked on a watch ends with the process."""
        self._stop.set()
        deadline = time.monotonic() + wait
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _keep(self, name: str, loop: Callable[[Event], None]) -> None:
        backoff = 0.1
        while not self._stop.is_set():
            started = time.monotonic()
            try:
                loop(self._stop)
            except Exception:
                log.exception("the %s loop crashed, and will be restarted", name)
                RESTARTS.labels(name).inc()
            ran_long = time.monotonic() - started > _MAX_BACKOFF
            backoff = 0.1 if ran_long else min(2 * backoff, _MAX_BACKOFF)
            self._stop.wait(backoff)
