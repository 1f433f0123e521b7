"""Timing a run's phases on one worker, before it trains."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Sequence

from raygan.data.batches import MicroBatches
from raygan.data.store import Store
from raygan.networks.text_encoder import tokenizer_for
from raygan.training.bench import StepTimer
from raygan.training.budget import Costs
from raygan.training.layouts import PatchReader
from raygan.training.run import Run

TIMED_SECONDS = {True: 3, False: 1}  # By whether the phase trains the generator, which is the longest.


def measure(run: Run, phases: Sequence[str], workers: int, with_layouts: bool) -> Costs:
    """It leaves out the workers' exchange of gradients."""
    own_share = math.ceil(run.settings.micro_batches_per_step / workers)
    settings = run.settings.changed({"micro_batches": own_share})
    training, costs = run.subsets(Store(run.record.data.store))[0], Costs({}, {})
    for phase in phases:
        timer = StepTimer(settings, phase, len(run.record.vocabulary) + 2, random_backbones=False)
        objective = timer.step.objective
        seconds = statistics.fmean(timer.many(TIMED_SECONDS["generator" in objective.trains]))
        if not timer.runtime.loader_processes:
            batches = MicroBatches(
                training,
                tokenizer_for(settings.model.encoders, run.record.vocabulary),
                seed=0,
                phase=phase,
                batch_size=objective.config.batch_size,
                image_size=objective.image_size,
                settings=settings.data,
            )
            seconds += own_share * _seconds_of(functools.partial(batches.__getitem__, 0))
        costs.step_seconds[phase], costs.peak_bytes[phase] = seconds, timer.peak_bytes()
    if with_layouts:
        reader = PatchReader(settings, timer.runtime)
        members = [member % len(training) for member in range(2 * reader.batch_size)]
        seconds = _seconds_of(lambda: list(reader.read(training, members)))
        costs = costs._replace(layout_seconds=seconds / len(members) / workers)
    return costs


def _seconds_of(work: Callable[[], object]) -> float:
    work()  # The first time, it fills caches.
    start = time.perf_counter()
    work()
    return time.perf_counter() - start
