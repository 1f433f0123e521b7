"""The photos that a run trains on, and those that it holds out."""

import hashlib
from collections.abc import Iterator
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
    """All of a split. A photo without a label is a class of its own, and so is each of a lone class's."""
    labels = list(split.column("label"))
    has_classes = len(set(labels)) > 1
    numbers: dict[str | int, int] = {}
    keys = (label if has_classes and label is not None else row for row, label in enumerate(labels))
    classes = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    return Subset(split, np.arange(len(split)), classes)


def training_and_validation(store: Store, validation_share: float) -> tuple[Subset, Subset]:
    """The store's own validation split if it has one, or else whole classes held out of training.

    The choice ignores the seed, so that all runs on a store are validated alike. With too few classes
    to spare one, photos are held out instead.
    """
    training = whole(store.split("train"))
    if "validation" in store.splits:
        return training, whole(store.split("validation"))
    can_spare_a_class = len(np.unique(training.classes)) * validation_share >= 1
    groups = training.classes if can_spare_a_class else training.rows
    shuffled = sorted(np.unique(groups).tolist(), key=lambda group: hashlib.sha256(b"%d" % group).digest())
    held_out = np.isin(groups, shuffled[: int(len(shuffled) * validation_share)])
    return training.where(~held_out), training.where(held_out)
