"""The driver's side of a run: showing its progress, and having it save before a stop."""

import time
from collections.abc import Callable
from concurrent.futures import wait
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from raygan.cluster.allocation import Reminder, WorkerRequest, count_of
from raygan.cluster.observer import Observer
from raygan.cluster.progress_actor import Event, Lost, ProgressActor, Started
from raygan.cluster.signals import SAVING, GracefulStop, handling_stops, in_background, stop_at_once
from raygan.cluster.trainer import REPORT_SECONDS, fit
from raygan.errors import RayganError, Stopped
from raygan.training.budget import Costs, seconds_after_each_phase
from raygan.training.deadline import Deadline
from raygan.training.layouts import awaits_layouts
from raygan.training.run import Run, Stop

_START_SECONDS = 120  # Workers that have their nodes start well within this.


class Monitor:
    def __init__(
        self,
        run: Run,
        request: WorkerRequest,
        observer: Observer,
        costs: Costs | None,
        deadline: Deadline | None,
    ) -> None:
        self._deadline = deadline
        self._after = seconds_after_each_phase(run, costs) if costs else {}
        self._run, self._request, self._observer = run, request, observer
        self._reminder: Reminder | None = Reminder(request, observer.say, _START_SECONDS)
        self._has_stepped = False
        self._stop = GracefulStop()

    def train(
        self, check: Callable[[], object], stop: Stop | None, relayed_signal: Callable[[], int]
    ) -> None:
        """`relayed_signal` returns the number of a signal that another process received, or 0."""
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        actor: Any = ray.remote(ProgressActor).options(num_cpus=0, scheduling_strategy=here).remote()
        resources, is_over, is_stopping = self._request.resources(), False, False
        # In the main thread, Ray Train would take Ctrl-C for itself, and end the workers unsaved.
        fitting = in_background(lambda: fit(self._run, self._request, check, actor, stop))
        with handling_stops(self._on_signal):
            while not is_over:
                is_over = bool(wait([fitting], REPORT_SECONDS).done)
                if not self._stop.signal and (number := relayed_signal()):
                    self._on_signal(number)
                if self._stop.signal and not is_stopping:
                    is_stopping = True
                    self._observer.say(SAVING)
                for event in ray.get(actor.collect.remote(is_stopping or self._is_late())):
                    self._show(event)
                if self._reminder and not is_over:
                    self._reminder.remind(resources)
        ray.kill(actor)
        fitting.result()
        if self._stop.signal and not self._run.has_reached(None):
            raise Stopped(self._stop.signal, is_saved=True)
        if not (self._is_late() or self._run.has_reached(stop)):
            raise RayganError(
                f"The workers' saves are not in {self._run.folder}. Give --out a folder that they share."
            )

    def _is_late(self) -> bool:
        return bool(self._deadline and self._deadline.steps)

    def _show(self, event: Event) -> None:
        if isinstance(event, str):
            self._observer.say(event)
        elif isinstance(event, Started):
            self._reminder, self._has_stepped = None, False
            self._observer.say(_describe(self._run, event.workers, self._request.kind))
        elif isinstance(event, Lost):
            if self._stop.signal:
                stop_at_once(self._stop.signal)
            self._reminder = Reminder(self._request, self._observer.say, _START_SECONDS)
            self._has_stepped = False
            self._observer.say(f"warning: {event.cause}. Starting again from the last checkpoint.")
        else:
            self._has_stepped = True
            if self._deadline:
                self._deadline.observe(event, time.monotonic())
            later = self._after.get(event.phase, 0)
            self._observer.progress(event._replace(seconds_left=event.seconds_left + later))

    def _on_signal(self, number: int, _: Any = None) -> None:
        if not self._has_stepped or awaits_layouts(self._run, self._run.phases_left()[:1]):
            stop_at_once(number)
        self._stop(number)


def _describe(run: Run, workers: int, kind: str) -> str:
    settings, phase = run.settings, next(iter(run.phases_left()), run.settings.active_phases[-1])
    message = (
        f"Training {settings.recipe} at {settings.size} size on {run.record.data.training_photos:,} photos, "
        f"in {settings.runtime.precision}, with {count_of(workers, kind)}"
    )
    if workers != settings.micro_batches_per_step:
        message += f" for the step's {settings.micro_batches} micro-batches"
    if done := run.steps_done(phase):
        message += f", resuming {phase} after step {done:,}"
    elif phase != settings.active_phases[0]:
        message += f", from the start of {phase}"
    return f"{message}."
