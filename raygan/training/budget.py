"""How long a run will take, and fitting its lengths to a budget of time."""

import bisect
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from raygan.errors import RayganError
from raygan.recipes.declared import first_phase_to_train, open_lengths, reads_layouts
from raygan.training.layouts import FINDER_PHOTOS
from raygan.training.run import Run

START_SECONDS, PHASE_SECONDS = 20, 6  # Starting the workers; building a phase and its last save.
OVERHEAD = 1.04  # Logging, checkpoints and validation.
MOST_FOR_LAYOUTS = 0.25  # Of a budget. Where all the photos would take longer, fewer are used.
_SCALES = [1.005**power for power in range(-3000, 3000)]


class Costs(NamedTuple):
    step_seconds: dict[str, float]  # By phase.
    peak_bytes: dict[str, int]
    layout_seconds: float = 0  # For each photo, if the run has yet to find their layouts.

    def of_layouts(self, run: Run) -> float:
        photos = run.record.data.training_photos
        return self.layout_seconds * (photos + min(photos, FINDER_PHOTOS))

    def of_phases(self, run: Run) -> dict[str, float]:
        """The seconds that each phase has left. Those after the first start again."""
        left = run.phases_left()
        steps = {
            phase: run.steps_wanted(phase) - run.steps_done(phase) * (phase == left[0]) for phase in left
        }
        return {phase: self.of_steps(phase, steps[phase]) for phase in left}

    def of_steps(self, phase: str, steps: int) -> float:
        return PHASE_SECONDS + OVERHEAD * self.step_seconds[phase] * steps

    def total(self, run: Run) -> float:
        return START_SECONDS + self.of_layouts(run) + sum(self.of_phases(run).values())


def seconds_after_each_phase(run: Run, costs: Costs) -> dict[str, float]:
    left, after, total = costs.of_phases(run), {}, 0.0
    first_reader = next((phase for phase in left if reads_layouts(run.settings, phase)), None)
    for phase in reversed(left):
        after[phase] = total
        total += left[phase] + costs.of_layouts(run) * (phase == first_reader)
    return after


def fitted_to_budget(run: Run, costs: Costs, minutes: float, seconds_spent: float) -> Run:
    """With lengths that fill the rest of the budget. The steps already taken count as part of it.

    The generator's phase is scaled by some factor, and the others, which gain less from time, by its root.
    In a short run that would starve the generator, so it gets at least as much time as they do together.
    Lengths that the user stated stay, as do those of finished phases before the generator's.
    """
    seconds = max(60 * minutes - seconds_spent, 30 * minutes)  # Preparing data must not starve the training.
    if costs.of_layouts(run) > MOST_FOR_LAYOUTS * seconds and not run.layouts_folder.exists():
        affordable = int(MOST_FOR_LAYOUTS * seconds / costs.layout_seconds) - FINDER_PHOTOS
        run = _with_photos(run, min(max(affordable, FINDER_PHOTOS), run.record.data.training_photos))
    settings, phases = run.settings, run.settings.active_phases
    main = first_phase_to_train(settings, "generator")
    before_main = phases[: phases.index(main)] if main in phases else []
    finished = set(before_main) - set(run.phases_left())
    free = [phase for phase in open_lengths(settings, run.record.explicit or ()) if phase not in finished]
    usual = {phase: run.steps_wanted(phase) for phase in phases}

    def steps(scale: float) -> dict[str, int]:
        factors = {phase: scale if phase == main else math.sqrt(scale) for phase in free}
        counts = {phase: math.ceil(usual[phase] * factors.get(phase, 1)) for phase in phases}
        if main in free:
            others = sum(counts[phase] * costs.step_seconds[phase] for phase in free if phase != main)
            counts[main] = max(counts[main], min(usual[main], math.ceil(others / costs.step_seconds[main])))
        return counts

    def needed(scale: float) -> float:
        return (
            START_SECONDS
            + costs.of_layouts(run)
            + sum(costs.of_steps(*each) for each in steps(scale).items())
        )

    if not (fitting := bisect.bisect(_SCALES, seconds, key=needed)):
        least = math.ceil((needed(_SCALES[0]) + min(seconds_spent, needed(_SCALES[0]))) / 60) + 1
        cure = "" if set(free) >= set(phases) else ", or leave out the phases' lengths"
        raise RayganError(f"This run cannot fit in {minutes:g} minutes here. Give at least {least:,}{cure}.")
    counts = steps(_SCALES[fitting - 1])
    run = with_steps(run, {phase: count for phase, count in counts.items() if phase in free})
    return replace(run, record=run.record.model_copy(update={"minutes": minutes}))


def with_steps(run: Run, steps: Mapping[str, int]) -> Run:
    lengths: dict[str, int | None] = {}
    for phase, count in steps.items():
        lengths |= {f"{phase}.images": count * run.settings.images_per_step(phase), f"{phase}.epochs": None}
    return run.changed(lengths)


def _with_photos(run: Run, photos: int) -> Run:
    settings = run.settings.changed({"data.max_photos": photos})
    data = run.record.data.model_copy(update={"training_photos": photos})
    return replace(run, record=run.record.model_copy(update={"settings": settings, "data": data}))
