"""How well a model follows captions on drawn birds, in colour combinations that training lacks."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raygan.data.bird_drawing import BACKGROUND, PALETTE, Colours, draw_bird
from raygan.data.sources.drawn import combinations, describe
from raygan.evaluation.colour_checker import read_colours
from raygan.inference.model import Model

FULL_PHRASINGS = 5  # The first phrasings name all three parts.


class GenerationScores(NamedTuple):
    """Shares of samples with the part's colour right. A picture with no bird is wrong in all three."""

    body: float
    wings: float
    crown: float
    seed_difference: float  # Mean absolute, between two seeds' pictures for one caption, pixels in 0 to 1.


class EditScores(NamedTuple):
    body: float
    background_change: float  # Mean absolute, pixels in 0 to 1.


def score_generation(model: Model, seeds: int = 4) -> GenerationScores:
    right, differences = [], []
    for number, colours in enumerate(combinations("test")):
        pictures = model.generate(describe(colours, number % FULL_PHRASINGS), number * seeds, seeds)
        right += [np.equal(read_colours(picture) or ("", "", ""), colours) for picture in pictures]
        differences += [_difference(*pair).mean() for pair in itertools.pairwise(pictures)]
    body, wings, crown = np.mean(right, axis=0).tolist()
    return GenerationScores(body, wings, crown, float(np.mean(differences)))


def score_edits(model: Model, edits: int = 256) -> EditScores:
    """Each edit takes a newly drawn bird to a test combination by changing its body colour."""
    random = np.random.default_rng(2)  # The data set's splits use 0 and 1.
    right, changes = [], []
    for number, wanted in zip(range(edits), itertools.cycle(combinations("test"))):
        photo, mask = draw_bird(_with_another_body(wanted, random), random)
        edited = model.edit(photo, describe(wanted, number % FULL_PHRASINGS), seed=number)
        read = read_colours(edited)
        right.append(read is not None and read.body == wanted.body)
        changes.append(_difference(photo, edited)[np.asarray(mask) == BACKGROUND].mean())
    return EditScores(float(np.mean(right)), float(np.mean(changes)))


def examples(count: int = 8) -> list[tuple[str, Image.Image]]:
    """Test captions, each with a bird that differs from it in body colour."""
    random, unseen = np.random.default_rng(3), combinations("test")
    chosen = [unseen[(number * (len(PALETTE) + 3) + 5) % len(unseen)] for number in range(count)]
    return [
        (describe(colours), draw_bird(_with_another_body(colours, random), random)[0]) for colours in chosen
    ]


def _with_another_body(colours: Colours, random: np.random.Generator) -> Colours:
    return colours._replace(body=str(random.choice([name for name in PALETTE if name != colours.body])))


def _difference(first: Image.Image, second: Image.Image) -> NDArray[np.floating]:
    return np.abs(np.asarray(first, np.float32) - np.asarray(second, np.float32)) / 255
