"""Timing the real training step, without data loading."""

import itertools
import resource
import statistics
import sys
import time
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from raygan.data.batches import random_batch
from raygan.devices import best_device
from raygan.settings import PUBLISHED_WORDS, Settings
from raygan.training.ema import EMA
from raygan.training.engine import work_alone
from raygan.training.runtime import Runtime
from raygan.training.starting import initial_system, load_backbones
from raygan.training.step import Step

CUB_VOCABULARY = 5450
WARM_UP_STEPS = {"cpu": 2, "cuda": 5}
FEWEST_STEPS = 3


class StepTimer:
    """A phase's real step, on new networks and a random batch."""

    def __init__(self, settings: Settings, phase: str, vocabulary_size: int, random_backbones: bool) -> None:
        self.device = best_device()
        self.runtime, schedule = Runtime.choose(self.device, settings.runtime), settings.schedule(phase)
        system = initial_system(settings, vocabulary_size)
        work_alone(self.device)
        self.step = step = Step(system, settings, phase, self.runtime)
        for network in () if random_backbones else (system, step.objective.backbones):
            load_backbones(network, settings.pretrained)
        self._numbers, self._images = itertools.count(1), settings.images_per_step(phase)
        self._average = EMA(system, step.objective.trains, schedule.average_half_life_images)
        words = settings.data.words or PUBLISHED_WORDS
        batch = random_batch(schedule.batch_size, step.objective.image_size, words, vocabulary_size)
        self._batches = [batch] * settings.micro_batches_per_step

    def one(self) -> float:
        start = time.perf_counter()
        self.step([batch.to(self.device) for batch in self._batches], next(self._numbers))
        self._average.update(self._images, self._images)
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def many(self, seconds: float) -> list[float]:
        """Each step's seconds, for about this long after warming up.

        Where only every nth step has penalties, each figure is the mean of n steps.
        """
        has_penalties = self.step.objective.has_penalties
        period = next(gap for gap in itertools.count(1) if has_penalties(1 + gap) == has_penalties(1))
        for _ in range(WARM_UP_STEPS[self.device.type]):
            self.one()
        times: list[float] = []
        while len(times) < FEWEST_STEPS or period * sum(times) < seconds:
            times.append(statistics.fmean(self.one() for _ in range(period)))
        return times

    def peak_bytes(self) -> int:
        if self.device.type == "cuda":
            return torch.cuda.max_memory_allocated()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def bench(settings: Settings, phase: str, seconds: float, random_backbones: bool) -> dict[str, Any]:
    """Take steps for about this long on one device, and report the median step."""
    timer = StepTimer(settings, phase, CUB_VOCABULARY, random_backbones)
    device, runtime, schedule = timer.device, timer.runtime, settings.schedule(phase)
    times, peak_bytes, images = timer.many(seconds), timer.peak_bytes(), settings.images_per_step(phase)
    timer.step.is_graphed = False  # The counter sees nothing inside a graph.
    with torch.compiler.set_stance("force_eager"), FlopCounterMode(display=False) as counter:
        timer.one()
    return {
        "recipe": settings.recipe,
        "size": settings.size,
        "phase": phase,
        "batch_size": schedule.batch_size,
        "device": torch.cuda.get_device_name()
        if device.type == "cuda"
        else f"cpu, {torch.get_num_threads()} threads",
        "precision": "bfloat16" if runtime.bfloat16 else "float32",
        "steps": len(times),
        "seconds_per_step": round(statistics.median(times), 4),
        "fastest_step": round(min(times), 4),
        "slowest_step": round(max(times), 4),
        "images_per_second": round(images / statistics.median(times), 3),
        "gflop_per_image": round(counter.get_total_flops() / images / 1e9, 3),
        "peak_memory_gb": round(peak_bytes / 1e9, 2),
    }
