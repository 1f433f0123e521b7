"""Which settings a resumed run goes on with, and which differences are refused."""

from collections.abc import Callable, Collection
from typing import Any

from raygan.errors import RayganError
from raygan.files import locate
from raygan.recipes.declared import completed, is_length, may_change, open_lengths, term_weights
from raygan.settings import FIRST_SIZE, Settings, flatten
from raygan.training.run import Run
from raygan.training.starting import is_start_of

_CHOSEN_AT_START = (
    "micro_batches",
    "data.words",
    "data.max_photos",
    FIRST_SIZE,
    "model.encoders.pooling",
    "model.finds_subject",
    "runtime.precision",
)
_PATHS = ("pretrained.", "validation.judge")
_MOST_NAMED = 4


def with_defaults_of(run: Run, asked: Settings, explicit: Collection[str]) -> Settings:
    """A setting that neither command states keeps the run's value: the recipe may have changed since."""
    before, now = flatten(completed(run.settings).model_dump()), flatten(asked.model_dump())
    is_same_recipe = all(before[name] == now[name] for name in ("recipe", "size", "protocol"))
    stated = {*explicit, *(run.record.explicit or ())}

    def is_kept(name: str) -> bool:
        is_open = name in _CHOSEN_AT_START and name in now and now[name] is None
        if is_length(name):  # They may have been fitted to the data, or to a budget.
            return is_same_recipe and name.rpartition(".")[0] in open_lengths(asked, stated)
        return is_open or (is_same_recipe and name not in stated and not may_change(name))

    before = dict.fromkeys(term_weights(asked), 0) | before
    return completed(asked.changed({name: value for name, value in before.items() if is_kept(name)}))


def resumed_settings(
    run: Run, asked: Settings, explicit: Collection[str], say: Callable[[str], object]
) -> Settings:
    settings = with_defaults_of(run, asked, explicit)
    before, now, of_recipe = (
        flatten(each.model_dump()) for each in (completed(run.settings), settings, asked)
    )
    refused = [
        name
        for name in before | now
        if before.get(name) != now.get(name)
        and not (may_change(name) or _has_moved(run, name, before.get(name), now.get(name)))
    ]
    if refused:
        refused = ["recipe", *refused] if run.settings.recipe != asked.recipe else refused
        differences = _listed([f"{name} is {before.get(name)}, not {now.get(name)}" for name in refused])
        raise RayganError(
            f"{run.folder} holds a run with other settings: its {differences}.\n"
            "Repeat its settings to resume it, or give a new folder to --out."
        )
    changed = (name for name in now if now[name] != of_recipe.get(name))
    if kept := [name for name in changed if not (name in _CHOSEN_AT_START or is_length(name))]:
        say(f"The run keeps its own settings: {_listed([f'{name}={now[name]}' for name in kept])}.")
    # A run's model card never changes, and version 1's also has settings that nothing reads.
    return settings.changed(flatten(run.settings.model.model_dump(), "model."))


def _has_moved(run: Run, name: str, before: Any, now: Any) -> bool:
    """Whether two paths name the same thing, as they do after a project's folder is renamed."""
    if not (name.startswith(_PATHS) and before and now):
        return False
    if name in ("pretrained.model", "pretrained.encoders"):
        return is_start_of(run, now)
    return not locate(before).exists() and locate(before).name == locate(now).name


def _listed(items: list[str]) -> str:
    more = [f"and {len(items) - _MOST_NAMED} more"] if len(items) > _MOST_NAMED else []
    return "; ".join([*items[:_MOST_NAMED], *more])
