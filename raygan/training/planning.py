"""Turns a training request into a checked run. All checks run before any training starts."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from upath import UPath

from raygan import recipes
from raygan.data.caption_statistics import CaptionStatistics
from raygan.data.prepare import fingerprint_of, is_store, prepare
from raygan.data.sources import Hints, read_source, refuse_absent
from raygan.data.store import STORE, Store
from raygan.data.subsets import subsets_for
from raygan.devices import Device
from raygan.errors import RayganError
from raygan.files import is_partial, locate, remove_folder
from raygan.inference.model_folder import find_model, portable, read_card, read_encoders
from raygan.locks import LOCK, held
from raygan.networks.pretrained import is_weights_file
from raygan.settings import Settings, Size, flatten
from raygan.training.data_fit import (
    against_recolouring,
    fitted_to_captions,
    fitted_to_photos,
    photo_side,
    refuse_unfit_data,
    synonyms_for,
    with_scaled_lengths,
)
from raygan.training.phase_reuse import reuse_phases
from raygan.training.resuming import resumed_settings, with_defaults_of
from raygan.training.run import OWN_STORE, RUN, DataRecord, Run, RunRecord
from raygan.training.starting import keep_start, size_of_model, with_start
from raygan.training.trained_photos import record_trained_photos

Preparer = Callable[..., Store]  # Called as `prepare` is.


class WorkerRange(NamedTuple):
    least: int
    most: int


@dataclass(frozen=True)
class TrainRequest:
    recipe: str
    data: str
    out: str
    size: Size | None = None
    workers: WorkerRange | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    device: Device | None = None
    hints: Hints = field(default_factory=Hints)
    strict: bool = True  # Refuse settings that nothing reads. Sweeps and ablations check their own.
    resolution: int | None = None
    minutes: float | None = None


@contextlib.contextmanager
def planned_run(
    request: TrainRequest,
    default_size: Callable[[], Size],
    preparer: Preparer = prepare,
    say: Callable[[str], object] = lambda _: None,
    like: Run | None = None,
) -> Iterator[Run]:
    """The requested run, with its data prepared and its folder locked.

    A new run is not saved yet, and its `micro_batches` may still be None. It takes its defaults from `like`.
    """
    folder = locate(request.out)
    saved = _saved_run(folder)
    is_masked = (earlier := saved or like) is not None and earlier.settings.model.corrector == "masked"
    settings, words, explicit = _settings_for(request, saved, default_size, is_masked=is_masked)
    size = settings.size
    refuse_absent(request.data)
    with held(folder) as check_held:
        if saved := _saved_run(folder):  # Only now can no other command be starting one there.
            settings = resumed_settings(saved, settings, explicit, say)
        elif like:
            settings = with_defaults_of(like, settings, explicit)
        store = _store_for(request, folder, saved, partial(preparer, photo_side=photo_side(settings)), say)
        training, _ = subsets_for(store, settings.data)
        if saved:
            words, synonyms = saved.record.vocabulary, saved.record.synonyms
        else:
            captions = CaptionStatistics(training, settings.data)
            if not like and (reason := against_recolouring(settings, explicit, training, captions)):
                say(f"{reason}, so the editor is model.corrector=masked.")
                settings, *_ = _settings_for(request, None, lambda: size, is_masked=True)
            settings = settings if like else fitted_to_photos(settings, explicit, training)
            refuse_unfit_data(settings, store, training)
            fixed = list(flatten(like.settings.model_dump())) if like else explicit
            settings, words = fitted_to_captions(settings, fixed, words, captions)
            settings = settings if like else with_scaled_lengths(settings, explicit, len(training))
            synonyms = synonyms_for(settings, words, captions, say)
        data = DataRecord(store=str(store.path), fingerprint=store.fingerprint, training_photos=len(training))
        stated = None if saved and saved.record.explicit is None else explicit
        record = RunRecord(
            settings=settings,
            explicit=stated,
            data=data,
            minutes=saved.record.minutes if saved else None,
            vocabulary=words,
            synonyms=synonyms,
        )
        yield Run(folder, record, check_held)


def with_micro_batches(run: Run, workers: int) -> Run:
    """A new run gets one micro-batch for each worker."""
    return run.changed({"micro_batches": run.settings.micro_batches or workers})


def with_precision(run: Run, related: Sequence[Run], device: Device, has_bfloat16: bool) -> Run:
    """Unless the precision is set, a run keeps the one that it began with, or takes a related run's."""
    begun = next((each for each in (run, *related) if each.metrics_file.exists()), None)
    if begun and device == "cpu":  # A run that began with none on record did so in float32 there.
        has_bfloat16 = False
    default = (begun and begun.settings.runtime.precision) or ("bfloat16" if has_bfloat16 else "float32")
    return run.changed({"runtime.precision": run.settings.runtime.precision or default})


def begin(run: Run, reuse_from: Sequence[Run] = ()) -> None:
    """Prepares the folder for the workers, and copies any identical phase from a run in `reuse_from`."""
    left = run.phases_left()
    if not (left and run.built_on(left[0])):  # Or else the folder stays as it is until the first checkpoint.
        run.save()
    record_trained_photos(run)
    keep_start(run)
    reuse_phases(run, reuse_from)


def _settings_for(
    request: TrainRequest, saved: Run | None, default_size: Callable[[], Size], *, is_masked: bool
) -> tuple[Settings, list[str], list[str]]:
    """With the starting model's vocabulary, and the names of the settings that the user stated.

    With `is_masked`, the masked editor replaces a recolouring one that the user did not ask for.
    """
    start = request.overrides.get("pretrained.model")
    size = request.size or (
        saved.settings.size if saved else size_of_model(str(start)) if start else default_size()
    )
    # Version 1 accepted settings that nothing reads, and its runs resume with the command that began them.
    strict = request.strict and not (saved and saved.record.explicit is None)
    overrides = dict(request.overrides)
    if earlier := saved.settings.model if saved else start and read_card(find_model(str(start))).networks:
        overrides = recipes.design_for(request.recipe, earlier.generator.kind) | overrides
    if request.resolution:
        overrides |= recipes.at_resolution(request.recipe, size, overrides, request.resolution)
    asked = recipes.resolve(request.recipe, size, overrides, strict=strict)
    explicit = recipes.explicit_names(request.recipe, size, overrides)
    if is_masked and asked.model.corrector == "recolouring" and "model.corrector" not in explicit:
        asked = recipes.resolve(request.recipe, size, overrides | {"model.corrector": "masked"}, strict=False)
    asked = asked.changed(absolute_paths(asked))
    if asked.validation.judge:
        read_encoders(asked.validation.judge)
    settings, words = with_start(asked, saved, explicit)
    before, after = flatten(asked.model_dump()), flatten(settings.model_dump())
    for name in explicit:
        if name in before and before[name] != after.get(name):
            source = asked.pretrained.model or asked.pretrained.encoders
            raise RayganError(
                f"{name}={before[name]} cannot be obeyed: the weights in {source} have "
                f"{after.get(name, 'no such setting')}. Leave the setting out, or train without them."
            )
    return settings, words, explicit


def absolute_paths(settings: Settings) -> dict[str, str]:
    """The settings that are paths. Workers and trials have a different working directory."""
    paths = {
        f"pretrained.{name}": source
        for name, source in settings.pretrained
        if source and (name in ("encoders", "model") or is_weights_file(source) or locate(source).is_dir())
    }
    paths["validation.judge"] = settings.validation.judge
    return {name: portable(path) for name, path in paths.items() if path}


def is_unused(folder: UPath) -> bool:
    """Whether it is empty, apart from what a command leaves if it is killed before saving its settings."""
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    return not folder.is_file() and all(name in (OWN_STORE, LOCK) or is_partial(name) for name in names)


def refuse_used(folder: UPath) -> None:
    if not is_unused(folder):
        raise RayganError(f"{folder} is not empty and is not a run. Give a new folder to --out.")


def _saved_run(folder: UPath) -> Run | None:
    if RUN.is_in(folder):
        return Run.open(folder)
    refuse_used(folder)
    return None


def _store_for(
    request: TrainRequest, folder: UPath, saved: Run | None, preparer: Preparer, say: Callable[[str], object]
) -> Store:
    """Opens the data if it is a store, and otherwise prepares it inside the run."""
    data, own, is_same_source = request.data, folder / OWN_STORE, True
    if is_store(data):
        store = Store(data)
    elif saved and STORE.is_in(own):
        store = Store(own)
        is_same_source = store.source_fingerprint == fingerprint_of(read_source(data, request.hints))
    else:
        store = preparer(read_source(data, request.hints, say), own)
        if saved and store.fingerprint != saved.record.data.fingerprint:
            remove_folder(own)
    if saved and not (is_same_source and store.fingerprint == saved.record.data.fingerprint):
        raise RayganError(
            f"{folder} holds a run on other data: {data} differs from {saved.record.data.store}.\n"
            "Give that store to --data to resume it, or give a new folder to --out."
        )
    return store
