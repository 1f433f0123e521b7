"""Each score's title, the feature extractors that it needs, and how it is computed."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from raygan.data.bird_drawing import BODY
from raygan.devices import best_device
from raygan.evaluation import metrics
from raygan.evaluation.features import Features
from raygan.evaluation.metrics import Estimate, Statistics

PAPERS_SAMPLES = 30_000
STEADY_SAMPLES = 1_000


@dataclass(frozen=True)
class MetricInputs:
    """The features that one row of a table is scored from. A field that the row lacks is None."""

    pictures: Features = field(default_factory=dict)  # One row for each sample.
    captions: Features = field(default_factory=dict)  # Each sample's, then any further distractors.
    distractors: NDArray[np.int64] | None = None
    population: Features | None = None  # Compared with `real_set` for FID and KID.
    real_set: Features = field(default_factory=dict)
    pairs: tuple[Features, Features] | None = None  # Two pictures of one caption, for diversity.
    sources: Features | None = None  # The photo that each picture was made from.
    is_chance: bool = False  # The pictures are real photos that do not match the captions.
    # For drawn birds: the `colours` that were asked for, and each edit's `part` and its `mask`.
    truth: Features = field(default_factory=dict)
    boxes: tuple[Tensor, Tensor] | None = None  # The detected and the requested boxes.


class Measured(NamedTuple):
    estimate: Estimate
    samples: int


class Column(NamedTuple):
    title: str
    extractors: tuple[str, ...]
    measure: Callable[[MetricInputs, str], Measured | None]  # None leaves the cell blank.
    form: str
    comparable_from: int = STEADY_SAMPLES

    @property
    def name(self) -> str:
        return self.title.rstrip(" ↑↓")

    @property
    def higher_is_better(self) -> bool:
        return self.title.endswith("↑")


def _mean(values: Tensor) -> Measured | None:
    return Measured(Estimate(values.double().mean().item()), len(values)) if len(values) else None


def _between_sets(
    distance: Callable[[Tensor, Tensor], float], inputs: MetricInputs, name: str
) -> Measured | None:
    if inputs.population is None:
        return None
    own, real = (features[name].to(best_device()) for features in (inputs.population, inputs.real_set))
    return Measured(Estimate(distance(own, real)), len(own))


_frechet = partial(_between_sets, lambda *sets: metrics.frechet_distance(*map(Statistics.of, sets)))
_kernel = partial(_between_sets, metrics.kernel_distance)


def _inception_score(inputs: MetricInputs, name: str) -> Measured | None:
    if inputs.is_chance:
        return None
    return Measured(metrics.inception_score(inputs.pictures[name]), len(inputs.pictures[name]))


def _r_precision(inputs: MetricInputs, name: str) -> Measured | None:
    pictures = inputs.pictures[name]
    if inputs.distractors is None:
        return None
    return Measured(metrics.r_precision(pictures, inputs.captions[name], inputs.distractors), len(pictures))


def _similarities(inputs: MetricInputs, name: str) -> Tensor:
    return metrics.cosines(inputs.pictures[name], inputs.captions[name][: len(inputs.pictures[name])])


def _similarity(inputs: MetricInputs, name: str) -> Measured | None:
    return _mean(_similarities(inputs, name))


def _diversity(inputs: MetricInputs, name: str) -> Measured | None:
    if inputs.pairs is None:
        return None
    return _mean(1 - metrics.cosines(*(features[name] for features in inputs.pairs)))


def _pixel_diversity(inputs: MetricInputs, name: str) -> Measured | None:
    if inputs.pairs is None:
        return None
    return _mean(metrics.pixel_distances(*(features[name] for features in inputs.pairs)).mean((1, 2)) / 255)


def _changes(pictures: Features, sources: Features) -> Tensor:
    return metrics.pixel_distances(pictures["pixels"], sources["pixels"]) / 255


def _distance(inputs: MetricInputs, name: str) -> Measured | None:
    if inputs.sources is None:
        return None
    return _mean(_changes(inputs.pictures, inputs.sources).mean((1, 2)))


def _manipulative_precision(inputs: MetricInputs, name: str) -> Measured | None:
    if inputs.sources is None:
        return None
    changes = _changes(inputs.pictures, inputs.sources)
    return _mean((1 - changes.mean((1, 2))) * _similarities(inputs, name))


def _colour(part: int, inputs: MetricInputs, name: str) -> Measured | None:
    """For edits, only those that target this part count."""
    read = inputs.pictures[name][:, part]
    right = read == inputs.truth["colours"][: len(read), part]
    return _mean(right[inputs.truth["part"][: len(read)] == part] if "part" in inputs.truth else right)


def _change(inside: bool, inputs: MetricInputs, name: str) -> Measured | None:
    if inputs.sources is None:
        return None
    changes = _changes(inputs.pictures, inputs.sources)
    masks, parts = (inputs.truth[name][: len(changes)] for name in ("mask", "part"))
    counted = (masks == BODY + parts[:, None, None]) == inside
    return _mean((changes * counted).sum((1, 2)) / counted.sum((1, 2)).clamp(min=1))


def _change_by_box(inside: bool, inputs: MetricInputs, name: str) -> Measured | None:
    """A box that fills its photo has no outside, and does not count there."""
    if inputs.sources is None or "inside_box" not in inputs.truth:
        return None
    changes = _changes(inputs.pictures, inputs.sources)
    counted = inputs.truth["inside_box"][: len(changes)] == inside
    return _mean(((changes * counted).sum((1, 2)) / counted.sum((1, 2)))[counted.any((1, 2))])


def _box_overlap(inputs: MetricInputs, name: str) -> Measured | None:
    return None if inputs.boxes is None else _mean(metrics.box_overlaps(*inputs.boxes))


COLUMNS = {
    "fid": Column("FID ↓", ("inception",), _frechet, ".2f", PAPERS_SAMPLES),
    "kid": Column("KID ↓", ("inception",), _kernel, ".4f"),
    "fd_dinov2": Column("FD-DINOv2 ↓", ("dino",), _frechet, ".1f", PAPERS_SAMPLES),
    "fd_clip": Column("FD-CLIP ↓", ("clip",), _frechet, ".2f", PAPERS_SAMPLES),
    "inception_score": Column("Inception Score ↑", ("classifier",), _inception_score, ".2f", PAPERS_SAMPLES),
    "r_precision": Column("R-precision ↑", ("encoders",), _r_precision, ".1%", PAPERS_SAMPLES),
    "clip_r_precision": Column("CLIP R-precision ↑", ("clip",), _r_precision, ".1%", PAPERS_SAMPLES),
    "text_similarity": Column("text similarity ↑", ("encoders",), _similarity, ".3f"),
    "clip_similarity": Column("CLIP similarity ↑", ("clip",), _similarity, ".3f"),
    "diversity": Column("diversity ↑", ("dino",), _diversity, ".3f", 250),
    "pixel_diversity": Column("pixel diversity ↑", ("pixels",), _pixel_diversity, ".3f", 250),
    "pixel_distance": Column("pixel distance ↓", ("pixels",), _distance, ".3f"),
    "mp": Column("MP ↑", ("encoders", "pixels"), _manipulative_precision, ".3f"),
    "clip_mp": Column("CLIP MP ↑", ("clip", "pixels"), _manipulative_precision, ".3f"),
    "body_colour": Column("body colour ↑", ("colours",), partial(_colour, 0), ".1%", 100),
    "wings_colour": Column("wings colour ↑", ("colours",), partial(_colour, 1), ".1%", 100),
    "crown_colour": Column("crown colour ↑", ("colours",), partial(_colour, 2), ".1%", 100),
    "change_inside": Column("change inside the part ↑", ("pixels",), partial(_change, True), ".3f", 100),
    "change_outside": Column("change outside it ↓", ("pixels",), partial(_change, False), ".3f", 100),
    "change_in_box": Column(
        "change inside the box ↑", ("pixels",), partial(_change_by_box, True), ".3f", 100
    ),
    "change_outside_box": Column(
        "change outside the box ↓", ("pixels",), partial(_change_by_box, False), ".4f", 100
    ),
    "box_overlap": Column("box overlap ↑", ("colours",), _box_overlap, ".3f", 100),
}
_OF_SETS = ["fid", "kid", "fd_dinov2", "fd_clip", "inception_score"]
_OF_RETRIEVAL = ["r_precision", "clip_r_precision"]
_OF_COLOURS = ["body_colour", "wings_colour", "crown_colour"]
FOR_BOXED_PHOTOS = ["change_in_box", "change_outside_box"]
TASK_COLUMNS = {
    "text": [
        *(*_OF_SETS, *_OF_RETRIEVAL, "clip_similarity", "diversity", "pixel_diversity"),
        *(*_OF_COLOURS, "box_overlap"),
    ],
    "edit": [
        *("text_similarity", "clip_similarity", "pixel_distance", "mp", "clip_mp", "fid", "kid"),
        *(*_OF_COLOURS, "change_inside", "change_outside", *FOR_BOXED_PHOTOS),
    ],
    "redraw": [*_OF_SETS, *_OF_RETRIEVAL, "clip_similarity", *_OF_COLOURS],
}
FOR_DRAWN_BIRDS = [*_OF_COLOURS, "change_inside", "change_outside", "box_overlap"]
WITHOUT_DOWNLOADS = [
    key for key, column in COLUMNS.items() if set(column.extractors) <= {"encoders", "pixels", "colours"}
]
