"""Drawn birds: a data set that needs no download, and whose captions have a true answer."""

import itertools
from collections.abc import Iterator

import numpy as np

from raygan.data.bird_drawing import PALETTE, Colours, draw_bird
from raygan.data.photos import encode
from raygan.data.records import Record

BIRDS_PER_COMBINATION = 8
FULL_PHRASINGS = 5  # The first ones name all three parts.
PHRASINGS = (
    "a {body} bird with {wings} wings and a {crown} crown",
    "this bird has a {body} body, {wings} wings and a {crown} crown",
    "a small bird with a {crown} crown, a {body} body and {wings} wings",
    "the wings are {wings}, the crown is {crown} and the body is {body}",
    "this {body} bird has a {crown} crown and {wings} wings",
    # People leave parts out, so some captions do too.
    "a {body} bird with {wings} wings",
    "a {body} bird",
)


def combinations(split: str) -> list[Colours]:
    """One combination in eight is the test split's alone; any two parts' colours stay independent."""
    names = list(PALETTE)
    return [
        Colours(*(names[index] for index in indices))
        for indices in itertools.product(range(len(names)), repeat=3)
        if (sum(indices) % len(names) == 1) == (split == "test")
    ]


def describe(colours: Colours, phrasing: int = 0) -> str:
    return PHRASINGS[phrasing].format(**colours._asdict()).replace("a orange", "an orange")


def label_of(colours: Colours) -> str:
    return "-".join(colours)


def colours_of(label: str) -> Colours:
    return Colours(*label.split("-"))


def read(birds_per_combination: int = BIRDS_PER_COMBINATION) -> Iterator[Record]:
    for stream, split in enumerate(("train", "test")):
        random = np.random.default_rng(stream)
        for copy, colours in itertools.product(range(birds_per_combination), combinations(split)):
            picture, mask = draw_bird(colours, random)
            left, top, right, bottom = mask.getbbox() or (0, 0, 0, 0)
            yield Record(
                name=f"{label_of(colours)}/{copy}",
                split=split,
                image=encode(picture),
                captions=[describe(colours, phrasing) for phrasing in range(len(PHRASINGS))],
                label=label_of(colours),
                box=(left, top, right - left, bottom - top),
                masks=encode(mask),
            )
