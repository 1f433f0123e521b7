"""How fast a phase is going."""

import collections
import time
from typing import NamedTuple


class Progress(NamedTuple):
    phase: str
    step: int
    steps: int
    images_per_second: float
    seconds_left: float  # In this phase. The driver adds those of the later phases.
    data_wait: float  # The fraction of the time spent waiting for batches.


class Throughput:
    """Speed over the latest steps, so that start-up and compilation soon drop out of it."""

    WINDOW = 100

    def __init__(self, phase: str, steps: int, images_per_step: int) -> None:
        self._phase, self._steps, self._images_per_step = phase, steps, images_per_step
        self._recent: collections.deque[tuple[float, float]] = collections.deque(maxlen=self.WINDOW)
        self._last = time.perf_counter()
        self._waited = 0.0

    def data_arrived(self, asked_at: float) -> None:
        self._waited = time.perf_counter() - asked_at

    def step_taken(self, step: int) -> Progress:
        now = time.perf_counter()
        self._recent.append((now - self._last, self._waited))
        self._last = now
        seconds, waited = map(sum, zip(*self._recent, strict=True))
        seconds_per_step = seconds / len(self._recent)
        rate, left = self._images_per_step / seconds_per_step, (self._steps - step) * seconds_per_step
        return Progress(self._phase, step, self._steps, rate, left, waited / seconds)
