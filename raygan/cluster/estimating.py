"""Timing a run where its workers will be, for `--minutes`, `--dry-run` and the time that is left."""

import datetime
from collections.abc import Iterator, Sequence
from typing import Any

from raygan.cluster.allocation import WorkerRequest
from raygan.devices import OUT_OF_MEMORY
from raygan.environment import worker_environment
from raygan.errors import RayganError
from raygan.training.budget import Costs
from raygan.training.layouts import awaits_layouts
from raygan.training.run import Run

FEWEST_STEPS = 100  # Later phases that are shorter are not worth timing.


def has_long_later_phase(run: Run) -> bool:
    return any(run.steps_wanted(phase) >= FEWEST_STEPS for phase in run.phases_left()[1:])


def measure_costs(run: Run, workers: WorkerRequest, phases: Sequence[str], *, apart: bool = False) -> Costs:
    """Call it once Ray is up. Only `apart`, in a process each, do the phases show their own peak memory."""
    import ray

    resources = workers.resources()
    task: Any = ray.remote(
        num_cpus=resources.get("CPU", 0),
        num_gpus=resources.get("GPU", 0),
        max_calls=1,
        runtime_env={"env_vars": worker_environment(on_gpu=workers.device == "gpu")},
    )(_measure)
    count = max(workers.room(resources, 0), 1)
    lacks_layouts = awaits_layouts(run, phases)
    total = Costs({}, {})
    for group in [[phase] for phase in phases] if apart else [phases]:
        with_layouts = lacks_layouts and not total.layout_seconds
        try:
            own: Costs = ray.get(task.remote(Run(run.folder, run.record), group, count, with_layouts))
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except (ray.exceptions.OutOfMemoryError, ray.exceptions.WorkerCrashedError) as error:
            raise RayganError(
                "A worker died while timing the phases, probably for lack of memory. "
                "Try a lower batch size or --resolution."
            ) from error
        total = Costs(
            total.step_seconds | own.step_seconds,
            total.peak_bytes | own.peak_bytes,
            total.layout_seconds + own.layout_seconds,
        )
    return total


def describe_costs(run: Run, costs: Costs) -> Iterator[str]:
    yield f"{'phase':<12}{'images':>12}{'time':>18}{'memory':>10}"
    if costs.layout_seconds:
        yield f"{'(layouts)':<12}{run.record.data.training_photos:>12,}{duration(costs.of_layouts(run)):>18}"
    for phase, seconds in costs.of_phases(run).items():
        images = run.steps_wanted(phase) * run.settings.images_per_step(phase)
        yield f"{phase:<12}{images:>12,}{duration(seconds):>18}{costs.peak_bytes[phase] / 1e9:>7.1f} GB"
    yield f"{'in all':<12}{'':>12}{duration(costs.total(run)):>18}"


def duration(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))


def _measure(*arguments: Any) -> Costs:
    import torch

    from raygan.parts import blaming_own_parts
    from raygan.training.timing import measure  # Only workers pay for importing DeepSpeed.

    try:
        with blaming_own_parts("Timing the phases"):
            return measure(*arguments)
    except torch.OutOfMemoryError as error:
        raise RayganError(OUT_OF_MEMORY) from error
