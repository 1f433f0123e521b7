"""From what a user asks for to a checked run. Every refusal comes before any training starts."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from upath import UPath

from raygan import recipes
from raygan.data.prepare import fingerprint_of, is_store, prepare
from raygan.data.sources import read_source
from raygan.data.store import STORE, Store
from raygan.data.subsets import Subset, training_and_validation
from raygan.data.vocabulary import Vocabulary, split_words
from raygan.errors import RayganError
from raygan.files import LOCK, held, locate
from raygan.inference.model_folder import read_encoders
from raygan.networks.pretrained import is_weights_file
from raygan.recipes.compatibility import needs_boxes, reads_regions
from raygan.settings import Settings, Size, flatten
from raygan.training.run import OWN_STORE, RUN, DataRecord, Run, RunRecord

LEAST_KNOWN_WORDS = 0.5


@dataclass(frozen=True)
class Request:
    recipe: str
    data: str
    out: str
    size: Size | None = None
    workers: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)


@contextlib.contextmanager
def planned_run(
    request: Request, default_size: Callable[[], Size], on_photo: Callable[[], object] = lambda: None
) -> Iterator[Run]:
    """The run that was asked for, with its data prepared and its folder held against other commands.

    A new run is not saved yet, and its `micro_batches` may still be open.
    """
    folder = locate(request.out)
    saved = _saved_run(folder)
    size = request.size or (saved.settings.size if saved else default_size())
    settings = _with_absolute_paths(recipes.resolve(request.recipe, size, request.overrides))
    settings, words = _with_encoders(settings, saved)
    if saved:
        if settings.micro_batches is None:
            settings = settings.model_copy(update={"micro_batches": saved.settings.micro_batches})
        _refuse_differences(folder, saved.settings, settings)
    with held(folder):
        store = _store_for(request.data, folder, saved, on_photo)
        training, _ = training_and_validation(store, settings.data.validation_share)
        refuse_unfit_data(settings, training, None if saved else words)
        words = words or Vocabulary.from_captions(training.captions()).words
        data = DataRecord(store=str(store.path), fingerprint=store.fingerprint, training_photos=len(training))
        yield Run(folder, RunRecord(settings=settings, data=data, vocabulary=words))


def with_workers(run: Run, workers: int) -> tuple[Run, int]:
    """Fix a new run's micro-batches at one for each worker, and find how many workers can share them."""
    micro_batches = run.settings.micro_batches or workers
    settings = run.settings.model_copy(update={"micro_batches": micro_batches})
    usable = max(count for count in range(1, workers + 1) if micro_batches % count == 0)
    return Run(run.folder, run.record.model_copy(update={"settings": settings})), usable


def _with_absolute_paths(settings: Settings) -> Settings:
    """Workers have another current folder."""
    pretrained, validation = settings.pretrained, settings.validation
    paths = {
        name: str(locate(source))
        for name, source in pretrained
        if source and (name == "encoders" or is_weights_file(source))
    }
    judge = validation.judge and str(locate(validation.judge))
    return settings.model_copy(
        update={
            "pretrained": pretrained.model_copy(update=paths),
            "validation": validation.model_copy(update={"judge": judge}),
        }
    )


def _with_encoders(settings: Settings, saved: Run | None) -> tuple[Settings, list[str] | None]:
    """Encoders that are brought in fix their own sizes. Also gives the vocabulary, if that is fixed."""
    source, words = settings.pretrained.encoders, saved.record.vocabulary if saved else None
    if settings.validation.judge:
        read_encoders(settings.validation.judge)
    if source is None:
        return settings, words
    if saved and saved.settings.pretrained.encoders == source:
        networks = saved.settings.model.encoders
    else:
        card, _ = read_encoders(source)
        if reads_regions(settings) and not card.regions_trained:
            raise RayganError(
                f"{source} was trained by ranking alone, and {settings.recipe} reads regions. "
                "Give DAMSM encoders."
            )
        networks, words = card.networks, card.vocabulary
    return settings.model_copy(
        update={"model": settings.model.model_copy(update={"encoders": networks})}
    ), words


def refuse_unfit_data(settings: Settings, training: Subset, words: list[str] | None) -> None:
    if needs_boxes(settings) and not any(training.split.column("box")):
        raise RayganError(
            f"{settings.recipe} needs a box around each subject, and this data has none. CUB has them."
        )
    if words is not None:
        vocabulary = Vocabulary(words)
        counts = [
            (len(vocabulary.encode(caption)), len(split_words(caption))) for caption in training.captions()
        ]
        known, total = map(sum, zip(*counts, strict=True))
        if known < LEAST_KNOWN_WORDS * total:
            raise RayganError(
                f"{settings.pretrained.encoders} knows {known / total:.0%} of these captions' words. "
                "Give this data set's own encoders, or leave out pretrained.encoders."
            )


def _saved_run(folder: UPath) -> Run | None:
    if RUN.is_in(folder):
        return Run.open(folder)
    if folder.is_file() or (folder.exists() and {path.name for path in folder.iterdir()} - {OWN_STORE, LOCK}):
        raise RayganError(f"{folder} is not empty and is not a run. Give a new folder to --out.")
    return None


def may_change(name: str) -> bool:
    """Whether a setting leaves the meaning of the steps already taken as it is."""
    return (
        name in ("recipe", "max_steps", "last_phase", "validation.samples")
        or name.endswith((".epochs", ".images"))
        or name.startswith(("logging.", "runtime."))
    )


def _refuse_differences(folder: UPath, saved: Settings, asked: Settings) -> None:
    before, now = flatten(saved.model_dump()), flatten(asked.model_dump())
    names = [name for name in before | now if before.get(name) != now.get(name) and not may_change(name)]
    if names:
        names = ["recipe", *names] if saved.recipe != asked.recipe else names
        differences = "; ".join(f"{name} is {before.get(name)}, not {now.get(name)}" for name in names[:4])
        more = f"; and {len(names) - 4} more" if len(names) > 4 else ""
        raise RayganError(
            f"{folder} holds a run with other settings: its {differences}{more}.\n"
            "Repeat its settings to resume it, or give a new folder to --out."
        )


def _store_for(data: str, folder: UPath, saved: Run | None, on_photo: Callable[[], object]) -> Store:
    """The store that `data` is, or else the one made from it inside the run."""
    store = Store(data) if is_store(data) else None
    if saved:
        fingerprint = store.fingerprint if store else fingerprint_of(read_source(data))
        if fingerprint != saved.record.data.fingerprint:
            raise RayganError(
                f"{folder} holds a run on other data: {data} differs from {saved.record.data.store}.\n"
                "Give the same data to resume it, or give a new folder to --out."
            )
        if store is None and STORE.is_in(folder / OWN_STORE):
            return Store(folder / OWN_STORE)
    return store or prepare(read_source(data), folder / OWN_STORE, on_photo)
