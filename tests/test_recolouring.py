"""swift's editor: reading a caption, learning the parts from photos, and repainting them."""

import io

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import raygan
from raygan.data.batches import random_batch
from raygan.data.pixels import to_images, to_pixels
from raygan.data.prepare import prepare
from raygan.data.records import Record
from raygan.data.tokenizers import WordTokenizer, split_words
from raygan.inference.instructions import as_description
from raygan.networks.inputs import Noise
from raygan.networks.matting import matte
from raygan.networks.oklab import from_oklab, to_oklab
from raygan.networks.phrases import COLOUR, CONJUNCTION, NOUN, SKIPPED, described_nouns, role_of
from tests.pictures import noise_picture
from tests.training import VOCABULARY_SIZE, small_objective, train_here

WORDS = ["red", "blue", "black", "white", "top", "bottom", "thing", "and", "with"]
RGB = {"red": (180, 35, 30), "blue": (50, 95, 180), "black": (25, 25, 28), "white": (225, 225, 220)}


@pytest.mark.parametrize(
    ("caption", "pairs"),
    [
        ("make the wings green and the head red", "green-wings red-head"),
        ("a red bird with black and dark brown wings", "red-bird black-wings brown-wings"),
        ("a white belly and breast and a blue crown", "white-belly white-breast blue-crown"),
        ("this bird has wings that are black and has a yellow belly", "black-wings yellow-belly"),
        ("a bird with a black beak is blue", "black-beak blue-bird"),
        ("yellow on its throat", "yellow-throat"),
        ("make it red", ""),
    ],
)
def test_each_colour_describes_its_own_nouns(caption, pairs):
    words = caption.split()
    described = described_nouns(torch.tensor([[role_of(word) for word in words]]))[0]
    assert [f"{words[row]}-{words[column]}" for row, column in described.nonzero().tolist()] == pairs.split()


@pytest.mark.parametrize(
    ("instruction", "description"),
    [
        ("Make the RED wings blue!", "wings blue"),
        ("turn the black and white bird into red, and its green head blue", "bird red and head blue"),
        ("change the wings from green to red", "wings red"),
        ("a red bird on a green branch with a blue head", "red bird with blue head"),
        ("wings red, head blue", "wings red and head blue"),
        ("a small red bird with a blue head", "small red bird with blue head"),
        ("red wings, blue head", "red wings blue head"),
        ("red on its wings", "red wings"),
    ],
)
def test_an_instruction_is_read_as_its_result(instruction, description):
    assert as_description(instruction, WordTokenizer(split_words(instruction))) == description


@pytest.mark.parametrize(
    ("caption", "message"),
    [("red, but not the head", "follow 'not'"), ("a blue background", "background"), ("a bird", "no colour")],
)
def test_what_it_cannot_follow_is_refused(caption, message):
    with pytest.raises(raygan.RayganError, match=message):
        as_description(caption, WordTokenizer(split_words(caption)))


@given(st.lists(st.integers(SKIPPED, CONJUNCTION), min_size=1, max_size=12), st.integers(0, 12))
def test_only_colours_describe_nouns_and_a_skipped_word_changes_nothing(roles, place):
    described = described_nouns(torch.tensor([roles]))[0]
    assert {(roles[row], roles[column]) for row, column in described.nonzero().tolist()} <= {(COLOUR, NOUN)}
    longer = described_nouns(torch.tensor([[*roles[:place], SKIPPED, *roles[place:]]]))[0]
    kept = torch.arange(len(longer)) != min(place, len(roles))
    assert torch.equal(longer[kept][:, kept], described)


@given(st.tuples(*[st.integers(0, 255)] * 3))
def test_a_colour_survives_oklab(colour):
    pixels = torch.tensor(colour, dtype=torch.uint8).view(1, 1, 1, 3)
    assert (to_pixels(from_oklab(to_oklab(to_images(pixels)))).int() - pixels).abs().max() <= 1


def test_the_matte_moves_to_the_photos_edge_and_is_exactly_zero_beyond():
    photo, logits = torch.full((1, 3, 128, 128), 0.5), torch.full((1, 1, 16, 16), -4.0)
    photo[:, 0, 43:85, 43:85] = -0.5
    logits[..., 4:12, 4:12], logits[..., 5:11, 5:11] = 3, 6  # As DINOv2's do, these spread too far.
    found = matte(to_oklab(photo), logits)[0, 0]
    assert found[45:83, 45:83].min() > 0.99
    found[42:86, 42:86] = 0
    assert not found.any()


def halves(top, bottom, side):
    """[3, side, side] from -1 to 1."""
    colours = torch.tensor([RGB[top], RGB[bottom]]) / 127.5 - 1
    return colours.repeat_interleave(side // 2, 0).T[..., None].expand(-1, -1, side)


def tokens_of(caption):
    return [1 + WORDS.index(word) for word in caption.split()]


def subject_maps(side):
    """A subject that fills the picture, and whose first part tells its halves apart."""
    maps = torch.zeros(13, side, side)
    maps[0], maps[1, : side // 2], maps[1, side // 2 :] = 8, 1, -1
    return maps


@pytest.fixture(scope="module")
def system():
    """Trained on things whose top and bottom have the colours that their captions name."""
    objective = small_objective("correction", recipe="swift")
    objective.system.editor.read_vocabulary(WORDS + ["a"] * (VOCABULARY_SIZE - 1 - len(WORDS)))
    pairs = [(top, bottom) for top in RGB for bottom in RGB]
    captions = [f"{top} top and {bottom} bottom" for top, bottom in pairs]
    captions += [f"with with with {colour} thing" for colour in RGB]
    images = torch.stack([halves(*pair, 16) for pair in [*pairs, *zip(RGB, RGB, strict=True)]])
    layout = torch.cat([torch.ones(4, 16, 16), subject_maps(16)[1:]])
    batch = random_batch(len(images), 16, 5, VOCABULARY_SIZE)._replace(
        pixels=to_pixels(images),
        tokens=torch.tensor([tokens_of(caption) for caption in captions]),
        layouts=layout.expand(len(images), -1, -1, -1),
    )
    inputs, adam = objective.prepare(batch), torch.optim.Adam(objective.trainable.parameters(), 0.03)
    for _ in range(150):
        adam.zero_grad()
        sum(objective.losses(inputs, objective.forward(inputs)).values()).backward()
        adam.step()
    return objective.system.eval().requires_grad_(False)


def edited(system, photo, caption):
    tokens, noise = torch.tensor([tokens_of(caption)]), Noise(torch.zeros(1, 1), torch.zeros(1, 1))
    return to_pixels(system(system.inputs(tokens, noise, torch.zeros(1, 4), photo, subject_maps(22)[None])))


def name_of(pixels):
    return min(RGB, key=lambda name: (pixels.float().mean((0, 1, 2)) - torch.tensor(RGB[name])).norm())


def assert_recoloured(before, after, top, bottom):
    for rows, colour in ((np.s_[:, :26], top), (np.s_[:, 38:], bottom)):
        assert name_of(after[rows]) == colour if colour else torch.equal(after[rows], before[rows])


@pytest.mark.parametrize(
    ("caption", "top", "bottom"),
    [
        ("red top", "red", None),
        ("bottom black", None, "black"),
        ("white top", "white", None),
        ("blue", "blue", "blue"),
        ("red thing with blue bottom", "red", "blue"),
        ("red thing with white bottom", "red", None),
        ("black top and white bottom", None, None),
    ],
)
def test_it_changes_what_the_caption_names_and_no_more(system, caption, top, bottom):
    photo = to_pixels(halves("black", "white", 64)[None])
    assert_recoloured(photo, edited(system, photo, caption), top, bottom)


@pytest.mark.parametrize(
    ("caption", "top", "bottom"),
    [
        ("red top", "red", None),
        ("blue", "blue", "blue"),
        ("black top and white bottom", None, None),
        ("black top and blue", None, None),
    ],
)
def test_a_generated_picture_is_retouched_only_where_it_missed_the_caption(system, caption, top, bottom):
    picture, layout = (
        halves("black", "white", 64)[None],
        torch.cat([torch.ones(4, 16, 16), subject_maps(16)[1:]]),
    )
    result = system.editor.retouch(picture, layout[None], torch.tensor([tokens_of(caption)]))
    assert_recoloured(to_pixels(picture), to_pixels(result), top, bottom)


def test_texture_survives_and_a_dark_spot_stays_dark(system):
    photo = to_pixels(halves("white", "white", 64)[None])
    photo[:, :, ::2] -= 25
    photo[:, 30:32, 30:32] = 10
    result = edited(system, photo, "red").float().sum(3)[0]
    assert (result[8:24, 9:25:2] - result[8:24, 8:24:2]).min() > 15
    assert result[30:32, 30:32].max() < 40


@pytest.mark.parametrize(
    ("caption", "editor"), [("a red bird", "recolouring"), ("ein roter Vogel", "masked")]
)
def test_the_captions_choose_the_editor_and_the_run_resumes_with_it(tmp_path, caption, editor):
    def record(number):
        noise_picture(64 + number, 64).save(file := io.BytesIO(), "PNG")
        return Record(str(number), "train", file.getvalue(), [caption])

    store = prepare(map(record, range(6)), tmp_path / "store")
    for steps in (1, 2):
        run = train_here(store, tmp_path / "run", {"max_steps": steps}, "swift")
    model = raygan.load(run.folder)
    assert (run.settings.model.corrector, model.builder.recolours) == (editor, editor == "recolouring")
    assert model.edit(noise_picture(90, 70), caption, mask=Image.new("L", (90, 70), 255)).size == (90, 70)
