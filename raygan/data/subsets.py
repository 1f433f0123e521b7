"""The photos that a run trains on, and those that it holds out."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from raygan.data.split import Split
from raygan.data.store import Store
from raygan.data.summaries import GROUPS, HOLD_OUT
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
        """It scans the split."""
        is_own = np.isin(np.arange(len(self.split)), self.rows)
        return itertools.chain.from_iterable(itertools.compress(self.split.column("captions"), is_own))

    def where(self, keep: NDArray[np.bool_]) -> "Subset":
        return Subset(self.split, self.rows[keep], self.classes[keep])


def whole(split: Split) -> Subset:
    return Subset(split, np.arange(len(split)), split.summary(GROUPS)["class"].to_numpy())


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
    photos = training.split.summary(GROUPS)["photo"].to_numpy()
    if hold_out == "photos":
        ranks = training.split.summary(HOLD_OUT)["rank"].to_numpy()
        held_out = ranks < int((photos.max() + 1) * validation_share)
    else:
        can_spare_a_class = len(np.unique(training.classes)) * validation_share >= 1
        groups = training.classes if can_spare_a_class else photos
        shuffled = sorted(set(groups.tolist()), key=lambda group: hashlib.sha256(b"%d" % group).digest())
        held_out = np.isin(groups, shuffled[: int(len(shuffled) * validation_share)])
    is_copy = np.isin(photos, photos[~held_out])  # One photo may be filed under two classes.
    return training.where(~held_out), training.where(held_out & ~is_copy)
