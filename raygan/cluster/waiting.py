"""Waiting for a change in Ray's state, for which it has no event."""

import time
from collections.abc import Callable


def wait_while(condition: Callable[[], object], deadline: float, poll_seconds: float) -> None:
    """Gives up silently at `deadline`, a value of `time.monotonic`."""
    while condition() and time.monotonic() < deadline:
        time.sleep(poll_seconds)
