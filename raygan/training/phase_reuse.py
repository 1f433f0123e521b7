"""Reusing a phase that another run has finished, where the same settings would only train it again."""

import json
from collections.abc import Iterable
from typing import Any

from raygan.files import copy_tree, write_atomically
from raygan.recipes.declared import completed, may_change, names_read_until, reads_layouts
from raygan.settings import flatten
from raygan.training.run import Run


def reuse_phases(run: Run, reuse_from: Iterable[Run]) -> None:
    """The last phase is always trained, since it makes the model."""
    for phase in run.phases_left()[:-1]:
        source = next((other for other in reuse_from if _has_same_phase(other, run, phase)), None)
        if source is None or run.steps_done(phase):
            break
        lines = (
            json.dumps(line) + "\n"
            for line in source.metrics()
            if line["phase"] not in source.phases_after(phase)
        )
        write_atomically(run.metrics_file, "".join(lines).encode())
        if reads_layouts(run.settings, phase):
            copy_tree(source.layouts_folder, run.layouts_folder)
        steps = run.steps_wanted(phase)
        write_atomically(run.checkpoint_file(phase, steps), source.checkpoint_file(phase, steps).read_bytes())


def _has_same_phase(source: Run, run: Run, phase: str) -> bool:
    return (
        phase in source.settings.active_phases
        and phase not in source.phases_left()
        and source.steps_done(phase) == run.steps_wanted(phase)
        and _dependencies(source, phase) == _dependencies(run, phase)
        and source.settings.runtime.precision in (None, run.settings.runtime.precision)
    )


def _dependencies(run: Run, phase: str) -> dict[str, Any]:
    """All that the weights at the end of a phase depend on, but for the precision."""
    settings = completed(run.settings)
    values = flatten(settings.model_dump())
    read = {name: values[name] for name in names_read_until(settings, phase) if not may_change(name)}
    steps = [run.steps_wanted(each) for each in settings.active_phases if each not in run.phases_after(phase)]
    return read | {
        "steps": steps,
        "seed offset": settings.phases.index(phase),
        "data": run.record.data.fingerprint,
    }
