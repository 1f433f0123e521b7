"""One trial: a Ray Train run, taken a rung at a time.

No worker is alive while Tune decides, so stopping a trial leaves nothing behind that holds the cluster.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from raygan.cluster.allocation import WorkerRequest
from raygan.cluster.launch import train_planned
from raygan.cluster.observer import Observer
from raygan.errors import DivergedError, RayganError
from raygan.recipes.declared import makes_model
from raygan.training.planning import TrainRequest, planned_run, with_micro_batches
from raygan.training.run import RUN, Run, Stop
from raygan.tune.sweep import SearchSpace
from raygan.tune.trial_store import Trial, TrialStore

REDUCTION = 3
RUNGS = (1, 3, 9)  # In ninths of a trial's GAN steps.


@dataclass(frozen=True)
class Trainer:
    space: SearchSpace
    trial_store: TrialStore
    request: TrainRequest  # Its overrides include `validation.judge`.
    shared: Run | None
    workers: WorkerRequest

    @property
    def rungs(self) -> tuple[int, ...]:
        return RUNGS if self.space.sweep.stops_early else RUNGS[-1:]

    def __call__(
        self, number: int, report: Callable[[dict[str, Any]], None], stop_signal: Callable[[], int]
    ) -> None:
        """Saved scores are reported again, so that a resumed search learns from them."""
        trial = self.trial_store.trial(number)
        assert trial is not None
        for index, rung in enumerate(self.rungs):
            if index == len(trial.scores) and trial.status == "running":
                trial = self.trial_store.save(self._advanced(trial, rung, stop_signal))
            if index == len(trial.scores):
                break
            report({"score": trial.scores[index], "ninths": rung})

    def _advanced(self, trial: Trial, rung: int, stop_signal: Callable[[], int]) -> Trial:
        # The first trial's values are the recipe's own, but a setting that is tied to one may differ from it.
        values = self.space.overrides(trial.values if trial.number else {})
        out = str(self.trial_store.run_folder(trial.number))
        request = replace(self.request, out=out, overrides={**values, **self.request.overrides})
        try:
            self.space.resolve(trial.values)
        except RayganError as error:
            return trial.model_copy(update={"status": "impossible", "cause": str(error)})
        # Every trial gets the first one's defaults and precision, even after an upgrade or on other machines.
        first = Run.open(folder) if RUN.is_in(folder := self.trial_store.run_folder(0)) else None
        with planned_run(request, lambda: self.space.size, like=first or self.shared) as planned:
            run = with_micro_batches(planned, self.space.sweep.workers)
            count = min(self.workers.most, run.settings.micro_batches_per_step)
            workers = replace(self.workers, least=count, most=count)
            reuse_from, related = [self.shared] if self.shared else [], [first] if first else []
            reused = self.shared.settings.active_phases if self.shared else []
            own = [phase for phase in run.settings.active_phases if phase not in reused]
            gan_phases = [phase for phase in own if makes_model(run.settings, phase)]
            stop = _stop_at(run, gan_phases, rung / RUNGS[-1])
            try:
                train_planned(run, workers, Observer(), reuse_from, related, stop, stop_signal)
            except DivergedError as error:
                update: dict[str, Any] = {"status": "diverged", "cause": str(error).partition("\n")[0]}
            else:
                (line,) = (line for line in run.metrics() if (line["phase"], line["step"]) == stop)
                status = "finished" if rung == RUNGS[-1] else "running"
                update = {"status": status, "scores": [*trial.scores, line["validation/score"]]}
            steps = {"steps": sum(map(run.steps_done, own)), "full_steps": sum(map(run.steps_wanted, own))}
            return trial.model_copy(update=update | steps)


def _stop_at(run: Run, phases: list[str], fraction: float) -> Stop:
    steps = math.ceil(fraction * sum(map(run.steps_wanted, phases)))
    for phase in phases[:-1]:
        if steps <= run.steps_wanted(phase):
            return Stop(phase, steps)
        steps -= run.steps_wanted(phase)
    return Stop(phases[-1], steps)
