"""Keeping a run to its budget of time when it goes slower than it was timed."""

import math

from raygan.recipes.declared import first_phase_to_train, open_lengths
from raygan.training.budget import PHASE_SECONDS, START_SECONDS, Costs, seconds_after_each_phase, with_steps
from raygan.training.progress import Progress
from raygan.training.run import Run

LEAST_KEPT = 0.5  # Of the phase's steps.


class Deadline:
    """Says when the generator's phase must be shortened, for the run to end on time.

    It waits until only the learning rate's cooldown still fits. The steps before that do not depend on the
    phase's length, and a run that was slow only for a while may catch up.
    """

    def __init__(self, run: Run, costs: Costs, now: float) -> None:
        self._run = run
        self._first: tuple[int, float] | None = None
        main = first_phase_to_train(run.settings, "generator")
        self.phase = main if main in open_lengths(run.settings, run.record.explicit or ()) else None
        later = seconds_after_each_phase(run, costs).get(self.phase or "", 0)
        self._phase_end = now + costs.total(run) - later
        self.steps = 0  # The phase's new length, once it needs one.

    def observe(self, progress: Progress, now: float) -> None:
        if progress.phase != self.phase or self.steps:
            return
        step, time = self._first = self._first or (progress.step, now)
        if progress.step <= step:
            return
        step_seconds = (now - time) / (progress.step - step)
        restart = START_SECONDS + PHASE_SECONDS  # The workers must start again, to take the new length.
        affordable = max(math.floor((self._phase_end - now - restart) / step_seconds), 1)
        steps = max(progress.step + affordable, math.ceil(LEAST_KEPT * progress.steps))
        is_due = progress.step + 1 >= (1 - self._run.settings.schedule(progress.phase).cooldown) * steps
        if is_due and (progress.steps - steps) * step_seconds > 3 * restart:
            self.steps = steps

    def shortened(self) -> Run:
        """Call it once the workers have saved. A step is left, so that the phase ends with a validation."""
        phase, run = str(self.phase), self._run
        steps = min(max(self.steps, run.steps_done(phase) + 1), run.steps_wanted(phase))
        return with_steps(run, {phase: steps})
