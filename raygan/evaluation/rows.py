"""The rows of each task's table: the model, and the references that give its scores a scale."""

import io
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from raygan.data.bird_drawing import PALETTE, Colours
from raygan.evaluation.candidates import Task
from raygan.evaluation.colour_checker import read_box
from raygan.evaluation.columns import MetricInputs
from raygan.evaluation.eval_set import EvalSet
from raygan.evaluation.extractors import THUMBNAIL
from raygan.evaluation.features import Features
from raygan.evaluation.scorecard import MODEL_ROW

REAL, UNCHANGED, CHANCE = "real photos", "photo unchanged", "chance"


@dataclass(frozen=True)
class SharedFeatures:
    """What every model's rows have in common."""

    eval_set: EvalSet
    samples: int
    real: Features  # One row for each photo of the evaluation set.
    training: Features | None  # Training photos, whose FID is the best that this sample count allows.
    captions: Features
    edit_captions: Features
    distractors: NDArray[np.int64] | None


def rows_for(
    task: Task, shared: SharedFeatures, pictures: Features, second_seeds: Features, takes_box: bool
) -> dict[str, MetricInputs]:
    eval_set, real = shared.eval_set, shared.real
    used = np.arange(min(eval_set.photos, shared.samples))
    own, unrelated = _take(real, used), eval_set.other_class_photos[used]
    truth, real_pixels = _truth(shared, edited=False), {name: real[name] for name in real.keys() & {"pixels"}}
    base = MetricInputs(captions=shared.captions, distractors=shared.distractors, real_set=real, truth=truth)
    rows = {REAL: replace(base, pictures=own, population=shared.training)}
    if task == "edit":
        truth, sources = _truth(shared, edited=True), _take(real_pixels, used)
        base = replace(base, captions=shared.edit_captions, truth=truth, sources=sources)
        # The edit's caption belongs to the next photo of another class, so chance takes the one after that.
        unrelated = eval_set.other_class_photos[unrelated]
    if task != "text":
        rows[UNCHANGED] = replace(base, pictures=own, population=own)
    rows[CHANCE] = replace(base, pictures=_take(real, unrelated), is_chance=True)

    model = replace(base, pictures=pictures, population=pictures)
    if task == "edit":
        model = replace(model, sources=_take(real_pixels, np.arange(shared.samples) % eval_set.photos))
    if task == "text":
        first_seeds = {name: pictures[name][: len(values)] for name, values in second_seeds.items()}
        model = replace(model, pairs=(first_seeds, second_seeds))
        partners = eval_set.same_class_photos
        paired = np.flatnonzero(partners != np.arange(eval_set.photos))
        rows[REAL] = replace(rows[REAL], pairs=(_take(real, paired), _take(real, partners[paired])))
    if takes_box and "colours" in pictures:
        # The checker misses beak and legs, so the target is the box that it detects in the real photo.
        crops = (eval_set.crop(index, THUMBNAIL)[0] for index in range(shared.samples))
        boxes = torch.tensor([read_box(crop) for crop in crops])
        model = replace(model, boxes=(pictures["colours"][:, 3:], boxes))
        rows[CHANCE] = replace(rows[CHANCE], boxes=(boxes.roll(1, 0), boxes))
    return {MODEL_ROW: model} | rows


def _take(features: Features, rows: NDArray[np.int64]) -> Features:
    return {name: values[rows] for name, values in features.items()}


def _truth(shared: SharedFeatures, *, edited: bool) -> Features:
    eval_set, numbers = shared.eval_set, range(shared.samples)
    if not eval_set.are_drawn:
        has_boxes = edited and "pixels" in shared.real and eval_set.has_boxes
        return (
            {"inside_box": torch.stack([_inside_box(eval_set, index) for index in numbers])}
            if has_boxes
            else {}
        )
    if not edited:
        return {"colours": torch.tensor([_numbered(eval_set.colours(index)) for index in numbers])}
    edits = [eval_set.edit(index) for index in numbers]
    masks = (Image.open(io.BytesIO(eval_set.stored(index, "masks"))) for index in numbers)
    thumbnails = [mask.resize((THUMBNAIL,) * 2, Image.Resampling.NEAREST) for mask in masks]
    return {
        "colours": torch.tensor([_numbered(edit.colours) for edit in edits if edit.colours]),
        "part": torch.tensor([edit.part for edit in edits]),
        "mask": torch.from_numpy(np.array(thumbnails)),
    }


def _inside_box(eval_set: EvalSet, index: int) -> torch.Tensor:
    """True at the thumbnail's pixels whose centres are in the subject's box."""
    left, top, width, height = eval_set.box(index)
    centres = (torch.arange(THUMBNAIL) + 0.5) / THUMBNAIL
    rows, columns = (
        (centres >= start) & (centres <= start + extent) for start, extent in ((top, height), (left, width))
    )
    return rows[:, None] & columns


def _numbered(colours: Colours) -> list[int]:
    return [list(PALETTE).index(name) for name in colours]
