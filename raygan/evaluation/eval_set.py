"""The captions, photos and seeds that models are scored on. They are the same for every model."""

import functools
import io
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raygan.data.bird_drawing import PALETTE, Colours
from raygan.data.crops import Crop, Decoded
from raygan.data.photo_keys import are_among
from raygan.data.records import Box
from raygan.data.sources import drawn
from raygan.data.store import Store
from raygan.data.streaming import READ_AHEAD_PHOTOS
from raygan.data.subsets import Subset, training_and_validation, whole
from raygan.errors import RayganError
from raygan.evaluation.features import FeatureRequest, digest
from raygan.evaluation.metrics import DISTRACTORS
from raygan.settings import HoldOut

PAPERS_ZOOM = 76 / 64
_ORDER, _CROPS, _EDITS, _DISTRACTORS = range(4)


class Edit(NamedTuple):
    caption: str
    part: int | None = None  # For a drawn bird: which of its colours changes,
    colours: Colours | None = None  # and what they all should then be.


class EvalSet:
    """Sample i has photo i of a fixed shuffle. On each further pass, a photo gets its next caption."""

    def __init__(self, subset: Subset, seed: int, photos: int) -> None:
        """Only the first `photos` of the shuffle are used."""
        self.seed, self._split = seed, subset.split
        order = np.random.default_rng((seed, _ORDER)).permutation(len(subset))[:photos]
        self._rows, self.classes = subset.rows[order], subset.classes[order]
        self.photos = len(order)
        self.are_drawn = self._split.read(int(self._rows[0]), ["masks"])["masks"] is not None
        self.has_boxes = self._split.read(int(self._rows[0]), ["box"])["box"] is not None

    @functools.cached_property
    def _captions(self) -> list[list[str]]:
        by_row = self._split.captions_of(self._rows.tolist())
        limit = drawn.FULL_PHRASINGS if self.are_drawn else None
        return [by_row[row][:limit] for row in self._rows.tolist()]

    def caption(self, index: int) -> str:
        epoch, place = divmod(index, self.photos)
        return self._captions[place][(epoch + place) % len(self._captions[place])]

    def stored(self, index: int, column: str) -> bytes:
        return self._read(index, [column])[column]

    def _read(self, index: int, columns: Sequence[str]) -> dict[str, Any]:
        rows = self._rows[index % self.photos :][:READ_AHEAD_PHOTOS].tolist()
        if "image" in columns:
            self._split.expect(rows)
        return self._split.read(rows[0], columns)

    def photo(self, index: int) -> Image.Image:
        return Image.open(io.BytesIO(self.stored(index, "image"))).convert("RGB")

    def crop(self, index: int, size: int, zoom: float = PAPERS_ZOOM) -> tuple[Image.Image, Box]:
        """The photo and its box, as training would show them."""
        row = self._read(index, ["image", "box"])
        random = np.random.default_rng((self.seed, _CROPS, index))
        crop = Crop.random(Decoded.of(row["image"], size, zoom), random)
        return crop.photo, crop.box(row["box"])

    def box(self, index: int) -> Box:
        """In fractions of the stored photo's sides."""
        row = self._read(index, ["image", "box"])
        sides = Image.open(io.BytesIO(row["image"])).size * 2
        left, top, width, height = np.divide(row["box"] or (0, 0, *sides[:2]), sides).tolist()
        return left, top, width, height

    def colours(self, index: int) -> Colours:
        return drawn.colours_of(str(self.stored(index, "label")))

    def edit(self, index: int) -> Edit:
        """Toward another class's caption. For a drawn bird, one that changes one part's colour."""
        if not self.are_drawn:
            other = int(self.other_class_photos[index % self.photos])
            return Edit(self.caption(index - index % self.photos + other))
        random = np.random.default_rng((self.seed, _EDITS, index))
        part, colours = index % 3, list(self.colours(index))
        colours[part] = str(random.choice([name for name in PALETTE if name != colours[part]]))
        return Edit(drawn.describe(Colours(*colours), index % drawn.FULL_PHRASINGS), part, Colours(*colours))

    @functools.cached_property
    def other_class_photos(self) -> NDArray[np.int64]:
        """For each photo, the next one of another class."""
        return self._next_photo(same_class=False)

    @functools.cached_property
    def same_class_photos(self) -> NDArray[np.int64]:
        """For each photo, the next one of its class, or itself if there is none."""
        return self._next_photo(same_class=True)

    def _next_photo(self, *, same_class: bool) -> NDArray[np.int64]:
        places = np.arange(self.photos)
        found = places.copy()
        waiting = places[np.bincount(self.classes)[self.classes] > 1] if same_class else places
        for distance in range(1, self.photos):
            candidates = (waiting + distance) % self.photos
            fits = (self.classes[candidates] == self.classes[waiting]) == same_class
            found[waiting[fits]], waiting = candidates[fits], waiting[~fits]
            if not len(waiting):
                break
        return found

    def distractors(self, samples: int, pool: int, count: int = DISTRACTORS) -> NDArray[np.int64] | None:
        """For each sample, `count` of the first `pool` with another class and caption. None if too few."""
        classes = np.resize(self.classes, pool)
        numbers: dict[str, int] = {}
        texts = np.array([numbers.setdefault(self.caption(index), len(numbers)) for index in range(pool)])
        chosen = np.empty((samples, count), np.int64)
        for index in range(samples):
            eligible = np.flatnonzero((classes != classes[index]) & (texts != texts[index]))
            if len(eligible) < count:
                return None
            random = np.random.default_rng((self.seed, _DISTRACTORS, index))
            chosen[index] = random.choice(eligible, count, replace=False)
        return chosen


@dataclass(frozen=True)
class EvalData:
    """A picklable description of an `EvalSet`, so that every worker can open the same one."""

    store: str
    split: Literal["train", "validation", "test"]
    validation_share: float
    seed: int
    photos: int
    hold_out: HoldOut = "photos"
    left_out: tuple[int, ...] = ()  # Rows of the split.
    truncation: float | None = None  # Of the noise, for the task `text`.

    @functools.cached_property
    def eval_set(self) -> EvalSet:
        subset = self._subset(Store(self.store))
        subset = subset.where(~np.isin(subset.rows, self.left_out))
        if len(subset) < 2:
            trained = f" besides {len(self.left_out):,} that were trained on" if self.left_out else ""
            raise RayganError(
                f"{self.store} has {len(subset)} {self.split} photos{trained}. Scores need at least two."
            )
        return EvalSet(subset, self.seed, self.photos)

    def without(self, keys: Set[str]) -> Self:
        store = Store(self.store)
        subset = self._subset(store)
        return replace(self, left_out=tuple(subset.rows[are_among(store, subset, keys)].tolist()))

    def _subset(self, store: Store) -> Subset:
        if self.split == "test":
            return whole(store.split("test"))
        training, validation = training_and_validation(store, self.validation_share, self.hold_out)
        return validation if self.split == "validation" else training

    @functools.cached_property
    def identity(self) -> Sequence[object]:
        """Everything that the photos and captions depend on, for cache keys."""
        store = Store(self.store)
        facts = [store.fingerprint, self.split, self.validation_share, self.seed, self.eval_set.photos]
        if self.left_out or self.validation_share or store.manifest.shrunk_photos:
            # The fingerprint covers neither which rows are used nor how photos were shrunk.
            rows = self._subset(store).rows.tolist()
            facts.append(digest([rows, self.left_out, store.manifest.shrunk_photos]))
        return facts

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "eval_set"}  # It has open files.

    def photo_request(self, extractors: Sequence[str]) -> FeatureRequest:
        return FeatureRequest(self.real_photos, self.eval_set.photos, extractors, ["photos", self.identity])

    def real_photos(self, numbers: range) -> list[Image.Image]:
        return [self.eval_set.photo(index) for index in numbers]

    def own_captions(self, numbers: range) -> list[str]:
        return [self.eval_set.caption(index) for index in numbers]

    def edit_captions(self, numbers: range) -> list[str]:
        return [self.eval_set.edit(index).caption for index in numbers]
