"""`pretrained:birds`, as a user gets it."""

import colorsys
import json

import numpy as np
import pytest
from PIL import Image

import raygan
from raygan.inference.model_folder import READY_MODELS
from tests.pictures import largest_difference
from tests.serving import pictures_in, served_here
from tests.training import contents, train_here

NAME = "pretrained:birds"
HUES = {"red": 0, "orange": 30, "yellow": 60, "green": 120, "blue": 220, "purple": 290}


@pytest.fixture(scope="module")
def model():
    return raygan.load(NAME)


def central_colour(pictures):
    colour = np.median([np.asarray(picture)[96:160, 96:160] for picture in pictures], axis=(0, 1, 2))
    hue, saturation, value = colorsys.rgb_to_hsv(*colour / 255)
    if value < 0.25:
        return "black"
    if saturation < 0.4:
        return "grey"
    return max(HUES, key=lambda name: np.cos(np.radians(360 * hue - HUES[name])))


@pytest.mark.filterwarnings("error::raygan.errors.UnknownWordWarning")
@pytest.mark.parametrize(
    ("word", "colour"),
    [
        ("vermilion", "red"),
        ("yelow", "yellow"),
        ("cerulean", "blue"),
        ("obsidian", "black"),
        ("amethyst", "purple"),
        ("tangerine", "orange"),
    ],
)
def test_it_follows_a_colour_word_through_its_synonyms(model, word, colour):
    assert central_colour(model.generate(f"a cute {word} songbird", count=4)) == colour


def test_a_retouched_picture_is_the_same_in_any_batch_and_at_the_end_of_a_morph(model):
    captions = ["a purple bird", "a white bird with red wings"]
    frames = model.morph(*captions, seed=1, end_seed=2, frames=2)
    for frame, caption, seed in zip(frames, captions, (1, 2), strict=True):
        alone = model.generate(caption, seed)[0]
        assert largest_difference(frame, alone) <= 1
        assert largest_difference(model.generate(caption, 0, 3)[seed], alone) <= 1


def test_the_command_the_call_and_the_server_draw_alike(run_command, model, tmp_path):
    status, output, errors = run_command("generate", NAME, "a crimson bird", "--out", "pictures")
    assert (status, errors) == (0, "Reading crimson as red.\n")
    served = pictures_in(served_here(NAME).images.generate(prompt="a red bird", extra_body={"seed": 0}))
    for picture in (Image.open(output.strip()), *served):
        assert largest_difference(picture, model.generate("a red bird")[0]) <= 1


def test_it_is_small_and_using_it_leaves_the_package_as_it_is(run_command, store, tmp_path):
    before = contents(READY_MODELS)
    assert sum(map(len, before.values())) < 25e6
    words = ["--data", store.path, "--samples", 2, "--scores", "body_colour", "--tasks", "text", "--json"]
    assert "text" in json.loads(run_command("evaluate", NAME, *words)[1])["tasks"]
    changes = {"pretrained.model": NAME, "max_steps": 1, "last_phase": "matching"}
    assert train_here(store, tmp_path / "tuned", changes, "swift").settings.pretrained.model == NAME
    assert not train_here(store, tmp_path / "tuned", changes, "swift").phases_left()
    assert contents(READY_MODELS) == before
