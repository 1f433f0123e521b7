"""Keeping a run going: restarting its workers when they die or more can join, and saving before a stop."""

import contextlib
import time
from collections.abc import Callable
from typing import Any

from raygan.cluster.connection import is_elastic
from raygan.cluster.demand import Demand, Grant
from raygan.cluster.observer import Observer
from raygan.cluster.reach import Reach
from raygan.cluster.signals import handling_stops, stop_at_once
from raygan.cluster.switchboard import News
from raygan.cluster.workers import WorkersLostError, fit
from raygan.errors import RayganError, Stopped
from raygan.files import is_local, remove_partial_files
from raygan.training.checkpoint_files import TornCheckpointError, pass_over_torn
from raygan.training.planning import begin
from raygan.training.run import Run, Stop

MOST_LOSSES = 5  # With no new checkpoint between them.
_ECHO_SECONDS = 1  # `timeout` and its like send one signal twice.


def supervise(run: Run, demand: Demand, reach: Reach, observer: Observer, stop: Stop | None = None) -> None:
    losses = 0
    while not run.has_reached(stop):
        grant = demand.wait(observer.say, "To train on CPUs, give --device cpu.")
        reach.check(demand.kind)
        observer.say(_describe(run, grant.workers, demand.kind))
        before, attempt = _checkpoints(run), _Attempt(demand, grant, observer)
        try:
            attempt.train(run, stop)
        except TornCheckpointError:
            for warning in pass_over_torn(run):
                observer.say(warning)
            begin(run, say=observer.say)
            losses += 1
            if losses >= MOST_LOSSES:
                raise
        except WorkersLostError as error:
            if attempt.signal:
                raise Stopped(attempt.signal, is_saved=False) from error
            losses = 1 if _checkpoints(run) != before else losses + 1
            if losses >= MOST_LOSSES:
                message = f"{error}, {losses} times with no checkpoint between. The same command resumes."
                raise (
                    RuntimeError(f"{message}\n{error.__cause__}") if error.__cause__ else RayganError(message)
                ) from None
            observer.say(f"warning: {error}. Starting again from the last checkpoint.")
            if is_local(run.folder):
                remove_partial_files(run.folder)
        else:
            if attempt.signal and not run.has_reached(None):
                raise Stopped(attempt.signal, is_saved=True)
            if _checkpoints(run) == before:
                raise RayganError(
                    f"The workers saved nothing to {run.folder}. Give --out a folder that they share."
                )


class _Attempt:
    """One group of workers, from their start to their end."""

    def __init__(self, demand: Demand, grant: Grant, observer: Observer) -> None:
        self._demand, self._grant, self._observer = demand, grant, observer
        self._stack = contextlib.ExitStack()
        self._has_room: Callable[[], bool] = lambda: False
        self._has_stepped = self._is_leaving = False
        self._signalled_at = 0.0
        self.signal = 0

    def train(self, run: Run, stop: Stop | None) -> None:
        with self._stack, handling_stops(self._on_signal):
            fit(run, self._grant, stop, self._hear, self._should_leave)

    def _hear(self, news: News) -> None:
        if isinstance(news, str):
            self._observer.say(news)
            return
        if not self._has_stepped and is_elastic():  # Any sooner, it could take these workers' own places.
            self._has_room = self._stack.enter_context(self._demand.more_than(self._grant))
        self._has_stepped = True
        self._observer.progress(news)

    def _should_leave(self) -> bool:
        if not self._is_leaving and (self.signal or self._has_room()):
            self._is_leaving = True
            self._observer.say(
                "Saving before the stop. Ctrl-C again stops at once."
                if self.signal
                else "Saving, so that more workers can join."
            )
        return self._is_leaving

    def _on_signal(self, number: int, _: Any) -> None:
        if not self._has_stepped or (self.signal and time.monotonic() - self._signalled_at > _ECHO_SECONDS):
            stop_at_once(number)
        self.signal, self._signalled_at = number, self._signalled_at or time.monotonic()


def _checkpoints(run: Run) -> list[int]:
    return [run.steps_done(phase) for phase in run.settings.phases]


def _describe(run: Run, workers: int, kind: str) -> str:
    settings, phase = run.settings, run.phases_left()[0]
    message = (
        f"Training {settings.recipe} at {settings.size} size on {run.record.data.training_photos:,} photos, "
        f"with {workers} {kind} worker{'s' * (workers > 1)}"
    )
    if workers != settings.micro_batches_per_step:
        message += f" for the step's {settings.micro_batches} micro-batches"
    if done := run.steps_done(phase):
        message += f", resuming {phase} after step {done:,}"
    elif phase != settings.phases[0]:
        message += f", from the start of {phase}"
    return f"{message}."
