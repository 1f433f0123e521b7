"""The photos that a run trains on, and those that it holds out."""

import hashlib
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from raygan.data.splitting import concepts, spare_photos
from raygan.data.store import Split, Store
from raygan.settings import DataSettings, HoldOut


@dataclass(frozen=True)
class Subset:
    """Some rows of a split, each with the number of its class."""

    split: Split
    rows: NDArray[np.int64]
    classes: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.rows)

    def captions(self) -> Iterator[str]:
        rows = set(self.rows.tolist())
        for row, captions in enumerate(self.split.column("captions")):
            if row in rows:
                yield from captions

    def where(self, keep: NDArray[np.bool_]) -> "Subset":
        return Subset(self.split, self.rows[keep], self.classes[keep])


def whole(split: Split) -> Subset:
    """All of a split. If a photo has no label, or all have the same, its copies form its class."""
    labels = list(split.column("label"))
    has_classes = len(set(labels)) > 1
    pairs = zip(labels, split.column("digest"), strict=True)
    keys = ((label,) if has_classes and label is not None else digest for label, digest in pairs)
    return Subset(split, np.arange(len(split)), _numbered(keys))


def _numbered(keys: Iterable[object]) -> NDArray[np.int64]:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def subsets_for(store: Store, settings: DataSettings) -> tuple[Subset, Subset]:
    """A run's photos for training and for validation. Under `max_photos`, the same ones for every seed."""
    training, validation = training_and_validation(store, settings.validation_share, settings.hold_out)
    if settings.max_photos:
        training = training.where(np.random.default_rng(0).permutation(len(training)) < settings.max_photos)
    return training, validation


def training_and_validation(
    store: Store, validation_share: float, hold_out: HoldOut = "photos"
) -> tuple[Subset, Subset]:
    """Validates on the store's validation split if it has one, or else on a fraction of the training split.

    The choice ignores the seed, so that all runs on a store are validated alike.
    """
    training = whole(store.split("train"))
    if "validation" in store.splits:
        return training, whole(store.split("validation"))
    digests = list(training.split.column("digest"))
    photos = _numbered(digests)
    if hold_out == "photos":
        photo_concepts = map(concepts, training.split.column("label"), training.split.column("captions"))
        spare = spare_photos(zip(digests, photo_concepts, strict=True))
        chosen = set(itertools.islice(spare, int(len(set(digests)) * validation_share)))
        held_out = np.array([digest in chosen for digest in digests])
    else:
        can_spare_a_class = len(np.unique(training.classes)) * validation_share >= 1
        groups = training.classes if can_spare_a_class else photos
        shuffled = sorted(set(groups.tolist()), key=lambda group: hashlib.sha256(b"%d" % group).digest())
        held_out = np.isin(groups, shuffled[: int(len(shuffled) * validation_share)])
    is_copy = np.isin(photos, photos[~held_out])  # One photo may be filed under two classes.
    return training.where(~held_out), training.where(held_out & ~is_copy)
