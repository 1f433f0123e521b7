"""A report's pictures: the same captions and edits for every model, its stages, and its word attention."""

import difflib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from raygan.data.pixels import to_pixels
from raygan.evaluation.candidates import Candidate, Task
from raygan.evaluation.eval_set import EvalData
from raygan.evaluation.figures import heat_map
from raygan.inference.model import Model
from raygan.inference.requests import PictureRequest

EXAMPLES = 8
STAGE_EXAMPLES = 2
FULL_CHANGE = 0.5  # The pixel difference at the top of a change map's scale.
MarkedWords = list[tuple[str, bool]]  # Each word, and whether the other caption lacks it.


class Example(NamedTuple):
    caption: str
    photo: Image.Image
    pictures: dict[str, Image.Image]  # By model.


class EditExample(NamedTuple):
    old_caption: MarkedWords
    new_caption: MarkedWords
    photo: Image.Image
    edits: dict[str, tuple[Image.Image, Image.Image]]  # By model: the edit, and a map of what changed.


class WordMap(NamedTuple):
    word: str
    peak: float  # The most attention that any pixel gives it.
    picture: Image.Image


class StageExample(NamedTuple):
    caption: str
    stages: dict[str, Image.Image]  # By label.
    words: list[WordMap]


def generated(candidates: Mapping[str, Candidate], data: EvalData) -> list[Example]:
    return _examples({name: own for name, own in candidates.items() if own.model.can_generate}, data, "text")


def edited(candidates: Mapping[str, Candidate], data: EvalData) -> list[EditExample]:
    examples = _examples({name: own for name, own in candidates.items() if own.model.can_edit}, data, "edit")
    return [
        EditExample(
            *marked_differences(caption, data.eval_set.edit(index).caption),
            photo,
            {name: (edit, change_map(photo, edit)) for name, edit in pictures.items()},
        )
        for index, (caption, photo, pictures) in enumerate(examples)
    ]


def _examples(candidates: Mapping[str, Candidate], data: EvalData, task: Task) -> list[Example]:
    eval_set, numbers = data.eval_set, range(min(EXAMPLES, data.eval_set.photos) if candidates else 0)
    pictures = {name: own.pictures(data, task, data.seed, numbers) for name, own in candidates.items()}
    return [
        Example(
            eval_set.caption(index),
            eval_set.photo(index),
            {name: own[index] for name, own in pictures.items()},
        )
        for index in numbers
    ]


def marked_differences(old: str, new: str) -> tuple[MarkedWords, MarkedWords]:
    before, after = old.split(), new.split()
    blocks = difflib.SequenceMatcher(a=before, b=after).get_matching_blocks()

    def marked(words: list[str], side: int) -> MarkedWords:
        kept = {block[side] + offset for block in blocks for offset in range(block.size)}
        return [(word, place not in kept) for place, word in enumerate(words)]

    return marked(before, 0), marked(after, 1)


def change_map(photo: Image.Image, edit: Image.Image) -> Image.Image:
    """On a fixed scale, so that a faint edit looks faint."""
    difference = np.abs(np.asarray(edit, np.float32) - np.asarray(photo, np.float32)).mean(2) / 255
    return heat_map(difference / FULL_CHANGE, photo)


def stage_examples(model: Model, data: EvalData) -> list[StageExample]:
    """Empty if the model has only its finished picture to show."""
    examples = []
    for index in range(STAGE_EXAMPLES):
        caption, (photo, box) = data.eval_set.caption(index), data.eval_set.crop(index, model.image_size)
        if tokens := model.tokenizer.encode(caption):
            pixels = None if model.can_generate else np.asarray(photo)
            truncation = data.truncation if model.can_generate else None
            stages, words = _stages_and_attention(
                model, PictureRequest(tokens, data.seed + index, box, pixels, truncation)
            )
            if len(stages) > 1 or words:
                given = {} if model.can_generate else {"the photo that it was given": photo}
                examples.append(StageExample(caption, given | stages, words))
    return examples


@torch.no_grad()
def _stages_and_attention(
    model: Model, request: PictureRequest
) -> tuple[dict[str, Image.Image], list[WordMap]]:
    inputs = model.system.with_layout(model.generator_inputs([request]))
    generator, corrector = model.system.networks_for(inputs)
    stages = generator(inputs)
    images = {f"stage {number}": image for number, image in enumerate(generator.images(stages), start=1)}
    if corrector:
        images["after the corrector"] = model.system(inputs)
    pictures = {
        f"{label}, {image.shape[-1]} px": Image.fromarray(to_pixels(image)[0].cpu().numpy())
        for label, image in images.items()
    }
    attention = generator.word_attention(stages, inputs)
    if not attention:
        return pictures, []
    weights, finished = (
        attention[-1][0, : len(request.tokens)].float().cpu().numpy(),
        [*pictures.values()][-1],
    )
    # One scale for all the words, or a word that is hardly read anywhere would look bright everywhere.
    return pictures, [
        WordMap(model.tokenizer.decode(token), float(own.max()), heat_map(own / weights.max(), finished))
        for token, own in zip(request.tokens, weights, strict=False)
    ]
