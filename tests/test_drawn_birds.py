import itertools
from collections import Counter

import numpy as np
import pytest
from PIL import Image, ImageFilter

from raygan.data.bird_drawing import BODY, CROWN, PALETTE, WINGS, Colours
from raygan.data.sources import drawn
from raygan.evaluation.colour_checker import read_colours
from tests.pictures import noise_picture, opened


@pytest.fixture(scope="module")
def birds():
    return [(record, Colours(*record.label.split("-"))) for record in drawn.read() if record.split == "test"]


def test_the_test_split_has_unseen_combinations_of_independent_colours():
    assert set(drawn.combinations("train")).isdisjoint(drawn.combinations("test"))
    for split, parts in itertools.product(("train", "test"), itertools.combinations(range(3), 2)):
        pairs = Counter(tuple(colours[part] for part in parts) for colours in drawn.combinations(split))
        assert len(pairs) == len(PALETTE) ** 2
        assert len(set(pairs.values())) == 1


def test_masks_boxes_and_captions_agree_with_the_picture(birds):
    for record, colours in birds[::16]:
        pixels, mask = np.asarray(opened(record.image)), opened(record.masks)
        for part, name in zip((BODY, WINGS, CROWN), colours, strict=True):
            assert np.abs(np.median(pixels[np.asarray(mask) == part], axis=0) - PALETTE[name]).max() < 16
            assert name in record.captions[0]
        left, top, width, height = record.box
        assert mask.getbbox() == (left, top, left + width, top + height)


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: picture,
        lambda picture: picture.crop((3, 9, 67, 73)).filter(ImageFilter.GaussianBlur(0.7)),
    ],
    ids=["as drawn", "cropped and blurred"],
)
def test_the_checker_reads_all_three_colours(birds, change):
    assert (
        np.mean([read_colours(change(opened(record.image))) == colours for record, colours in birds]) >= 0.98
    )


@pytest.mark.parametrize("colour", [(140, 150, 140), PALETTE["red"], None])
def test_the_checker_finds_no_bird_where_there_is_none(colour):
    assert read_colours(Image.new("RGB", (64, 64), colour) if colour else noise_picture(64, 64)) is None
