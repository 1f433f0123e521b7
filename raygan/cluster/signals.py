"""Handling Ctrl-C and SIGTERM for a while."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, NoReturn

from raygan.errors import Stopped

SAVING = "Saving before the stop. Ctrl-C again stops at once."
_ECHO_SECONDS = 1  # `timeout` and its like send one signal twice.


@contextlib.contextmanager
def handling_stops(handler: Callable[[int, Any], None]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def stop_at_once(number: int, _: Any = None) -> NoReturn:
    raise Stopped(number, is_saved=False)


class GracefulStop:
    """A signal handler that records the first signal, so that work can be saved, and stops at the second."""

    def __init__(self) -> None:
        self.signal, self._first_at = 0, 0.0

    def __call__(self, number: int, _: Any = None) -> None:
        if self.signal and time.monotonic() - self._first_at > _ECHO_SECONDS:
            stop_at_once(number)
        self.signal, self._first_at = number, self._first_at or time.monotonic()


def in_background[Result](work: Callable[[], Result]) -> Future[Result]:
    """Leaves signals to the main thread. Unlike an executor's, this thread does not hold up an exit."""
    future = Future[Result]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future
