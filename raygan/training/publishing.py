"""Turning the averaged weights into the run's model and its sample sheet."""

import itertools

import numpy as np
from PIL import Image

from raygan.data.photos import open_photo
from raygan.data.subsets import Subset
from raygan.evaluation.samples import sample_sheet
from raygan.inference.model import MAX_CAPTION_CHARACTERS, Model
from raygan.inference.model_folder import Card, write_model
from raygan.networks.system import System
from raygan.training.run import Run

SHEET_ROWS = 6


def publish(run: Run, phase: str, step: int, averaged: System, examples: Subset) -> Image.Image:
    """Write the model, and return a sheet of what it draws."""
    settings = run.settings
    if phase != "correction":
        averaged.corrector = None  # It has not been trained yet.
    card = Card(
        recipe=settings.recipe,
        needs_photo=settings.needs_photo,
        networks=settings.model,
        vocabulary=run.record.vocabulary,
    )
    write_model(run.model_folder, card, averaged, {"phase": phase, "step": str(step)})
    model = Model(card, averaged)
    return sample_sheet(model, _captions_with_other_photos(model, examples))


def _captions_with_other_photos(model: Model, examples: Subset) -> list[tuple[str, Image.Image]]:
    """The same at every checkpoint. Each caption comes with the next one's photo, to be edited."""
    records = (examples.split[int(row)] for row in np.random.default_rng(0).permutation(examples.rows))
    pairs = ((record.captions[0][:MAX_CAPTION_CHARACTERS], record.image) for record in records)
    usable = list(itertools.islice((pair for pair in pairs if model.vocabulary.encode(pair[0])), SHEET_ROWS))
    return [
        (caption, open_photo(usable[(row + 1) % len(usable)][1])) for row, (caption, _) in enumerate(usable)
    ]
