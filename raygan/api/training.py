"""`raygan.train`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Unpack

from raygan.api.arguments import (
    Device,
    Location,
    Size,
    SourceOptions,
    Workers,
    checked,
    overrides,
    refuse_outside,
    worker_range,
)
from raygan.api.preparing import hints_of
from raygan.api.session import session
from raygan.errors import RayganError


@dataclass(frozen=True)
class TrainResult:
    """A run. It can be given wherever a model or a path is asked for."""

    path: str
    model: str | None = None  # The model's folder. None if no phase that makes one was trained.
    steps: dict[str, int] = field(default_factory=dict)  # By phase.
    settings: dict[str, Any] = field(default_factory=dict, repr=False)  # All of them, by their dotted names.
    metrics: list[dict[str, Any]] = field(default_factory=list, repr=False)  # The lines of metrics.jsonl.

    def __fspath__(self) -> str:
        return self.path


@checked
def train(
    recipe: Location,
    data: Location,
    out: Location,
    *,
    size: Size | None = None,
    steps: int | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    start: Location | None = None,
    resolution: int | None = None,
    minutes: float | None = None,
    workers: Workers | None = None,
    device: Device | None = None,
    dry_run: bool = False,
    progress: bool = True,
    **options: Unpack[SourceOptions],
) -> TrainResult:
    """Run every phase of a recipe, given by its name or its file. The same call again resumes.

    `data` is a store, or any source that `prepare` reads. `settings` changes the recipe's, as in
    `{"loss.damsm": 2}`. `start` is a model or a run to fine-tune. `steps` caps each phase, and `minutes`
    fits them all into that time. `dry_run` trains nothing, and prints what each phase would take.
    """
    asked = worker_range(workers)
    refuse_outside("resolution", resolution, 1)
    if minutes is not None and not 0 < minutes < math.inf:
        raise RayganError(f"--minutes is {minutes:g}. Give a number above 0.")
    if minutes and steps:
        raise RayganError("--minutes and --steps both set the run's length. Leave one out.")
    from raygan.cluster import launch
    from raygan.settings import flatten
    from raygan.training.planning import TrainRequest

    request = TrainRequest(
        str(recipe),
        str(data),
        str(out),
        size,
        asked,
        overrides(settings, steps, seed) | ({"pretrained.model": start} if start else {}),
        device,
        hints_of(options),
        resolution=resolution,
        minutes=minutes,
    )
    with session(progress, device) as status:
        if not dry_run:
            run = launch.train(request, status)
            return TrainResult(
                path=str(run.folder),
                model=str(run.model_folder) if run.model_folder.exists() else None,
                steps={phase: run.steps_done(phase) for phase in run.settings.active_phases},
                settings=flatten(run.settings.model_dump(mode="json")),
                metrics=run.metrics(),
            )
        lines = launch.dry_run(request, status)
    print(*lines, sep="\n")
    return TrainResult(str(out))
