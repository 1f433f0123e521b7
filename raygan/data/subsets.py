"""The photos that a run trains on, and those that it holds out."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from raygan.data.store import Split, Store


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
    """All of a split. A photo without a label is a class with its copies, as is each of a lone class's."""
    labels = list(split.column("label"))
    has_classes = len(set(labels)) > 1
    pairs = zip(labels, split.column("digest"), strict=True)
    keys = ((label,) if has_classes and label is not None else digest for label, digest in pairs)
    return Subset(split, np.arange(len(split)), _numbered(keys))


def _numbered(keys: Iterable[object]) -> NDArray[np.int64]:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys])


def training_and_validation(store: Store, validation_share: float) -> tuple[Subset, Subset]:
    """The store's own validation split if it has one, or else whole classes held out of training.

    The choice ignores the seed, so that all runs on a store are validated alike. With too few classes
    to spare one, photos are held out instead.
    """
    training = whole(store.split("train"))
    if "validation" in store.splits:
        return training, whole(store.split("validation"))
    can_spare_a_class = len(np.unique(training.classes)) * validation_share >= 1
    photos = _numbered(training.split.column("digest"))
    groups = training.classes if can_spare_a_class else photos
    shuffled = sorted(np.unique(groups).tolist(), key=lambda group: hashlib.sha256(b"%d" % group).digest())
    held_out = np.isin(groups, shuffled[: int(len(shuffled) * validation_share)])
    is_copy = np.isin(photos, photos[~held_out])  # One photo may be filed under two classes.
    return training.where(~held_out), training.where(held_out & ~is_copy)
