"""A grid of generated and edited samples."""

import warnings
from collections.abc import Sequence

import numpy as np
from PIL import Image

from raygan.data.bird_drawing import PALETTE, draw_bird
from raygan.data.photos import upright
from raygan.data.sheets import draw_sheet
from raygan.data.sources.drawn import combinations, describe
from raygan.errors import UnknownWordWarning
from raygan.evaluation.candidates import request_for
from raygan.inference.editing import Canvas
from raygan.inference.model import Model

SEEDS = 4


def sample_sheet(model: Model, examples: Sequence[tuple[str, Image.Image]]) -> Image.Image:
    """A row for each caption: pictures from a few seeds, then the photo and its edit toward the caption."""
    headings = [*["generated"] * SEEDS * model.can_generate, *["photo", "edited"] * model.can_edit]
    rows = []
    with warnings.catch_warnings(action="ignore", category=UnknownWordWarning):
        for row, (caption, photo) in enumerate(examples):
            pictures = model.generate(caption, row * SEEDS, SEEDS) if model.can_generate else []
            if model.can_edit:
                canvas = Canvas(upright(photo), model.edit_size, finder=model.finder)
                pictures += [
                    photo,
                    canvas.with_edit(model.edited_square(canvas, request_for(model, caption, 0))),
                ]
            rows.append((caption, pictures))
    return draw_sheet(rows, headings, model.image_size)


def drawn_examples(count: int = 8) -> list[tuple[str, Image.Image]]:
    """Test captions of the drawn birds, each with a bird that differs from it in body colour."""
    random, unseen, examples = np.random.default_rng(3), combinations("test"), []
    for number in range(count):
        colours = unseen[(number * (len(PALETTE) + 3) + 5) % len(unseen)]
        body = str(random.choice([name for name in PALETTE if name != colours.body]))
        examples.append((describe(colours), draw_bird(colours._replace(body=body), random)[0]))
    return examples
