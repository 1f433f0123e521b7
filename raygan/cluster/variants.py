"""Which of the compared models are seeds of one variant, and what each variant is called."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from raygan.cluster.scoring import run_of
from raygan.files import locate
from raygan.inference.model_folder import find_model
from raygan.recipes.declared import is_length
from raygan.settings import flatten
from raygan.training.run import Run

_SEED_SUFFIX = re.compile(r"([\W_]*seed|[\W_]s)?[\W_]*\d*$")


def variants_of(models: Sequence[str]) -> dict[str, list[str]]:
    """By name. Runs are one variant if they were trained alike, on different seeds."""
    names = short_names(models)
    groups: dict[object, list[str]] = {}
    taken = Counter[tuple[str, int]]()
    for name, model in names.items():
        key: object = name
        if run := run_of(model):
            training = json.dumps([find_model(model).name, _training(run)], sort_keys=True)
            key = (training, taken[training, run.settings.seed])  # A seed counts once in a mean.
            taken[training, run.settings.seed] += 1
        groups.setdefault(key, []).append(name)
    shared = [_shared_name(group) for group in groups.values()]
    return {
        name if name and shared.count(name) == 1 else ", ".join(group): [names[each] for each in group]
        for name, group in zip(shared, groups.values(), strict=True)
    }


def short_names(models: Sequence[str]) -> dict[str, str]:
    """Names each model by the shortest end of its path that tells them all apart."""
    paths = {locate(model): model for model in models}
    for length in itertools.count(1):
        names = {"/".join(path.parts[-length:]): model for path, model in paths.items()}
        if len(names) == len(paths) or all(length >= len(path.parts) for path in paths):
            break
    return names if len(names) == len(paths) else {str(path): model for path, model in paths.items()}


def variant_settings(run: Run) -> dict[str, Any]:
    """The settings that seeds of one variant share."""
    settings = flatten(run.settings.model_dump(mode="json"))
    return {
        name: value for name, value in settings.items() if name.partition(".")[0] not in ("seed", "logging")
    }


def _training(run: Run) -> list[object]:
    settings, data = variant_settings(run), run.record.data.fingerprint
    if run.record.minutes and not run.phases_left():  # One budget gives each run other lengths.
        return [data, run.record.minutes, {name: settings[name] for name in settings if not is_length(name)}]
    return [data, settings, [run.steps_done(phase) for phase in run.settings.active_phases]]


def _shared_name(names: Sequence[str]) -> str:
    """`wide` for `wide-seed0` and `wide-seed1`. Empty if the names differ in more than a last number."""
    stems = {_SEED_SUFFIX.sub("", name) for name in names}
    return names[0] if len(names) == 1 else stems.pop() if len(stems) == 1 else ""
