import json
import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import raygan
from raygan import RayganError, UnknownWordWarning
from raygan.inference.editing import Canvas
from tests.pictures import largest_difference, noise_picture, turned_by_exif
from tests.training import copy_of, train_here

CAPTIONS = st.lists(st.sampled_from(["red", "blue", "bird", "wings", "a"]), min_size=1, max_size=30).map(
    " ".join
)


@pytest.fixture(scope="module")
def model(finished_run):
    return raygan.load(finished_run.folder)


@given(st.lists(CAPTIONS, min_size=1, max_size=4), st.integers(0, 1000))
def test_a_picture_does_not_depend_on_its_batch_or_on_torchs_seed(model, captions, seed):
    together = model.generate(captions, seed, count=2)
    torch.manual_seed(seed + 1)
    alone = [model.generate(caption, seed + copy)[0] for caption in captions for copy in range(2)]
    assert max(largest_difference(*pair) for pair in zip(together, alone, strict=True)) <= 1


def test_the_seed_and_every_word_of_a_long_caption_matter(model):
    long = "a red bird " * 10
    (picture,) = model.generate(long + "red")
    assert model.generate(long + "red") == [picture]
    assert model.generate(long + "red", seed=1) != [picture]
    assert model.generate(long + "blue") != [picture]


def test_a_morph_runs_from_one_picture_to_the_other(model):
    frames = model.morph("a red bird", "a blue bird with black wings", seed=1, end_seed=2, frames=3)
    assert largest_difference(frames[0], model.generate("a red bird", 1)[0]) <= 1
    assert largest_difference(frames[2], model.generate("a blue bird with black wings", 2)[0]) <= 1
    assert frames[0] != frames[1] != frames[2]


def test_unknown_words_are_reported_and_left_out(model):
    with pytest.warns(UnknownWordWarning, match="zorp, flim$"):
        pictures = model.generate("a zorp red flim bird zorp")
    assert pictures == model.generate("A red bird!")


@pytest.mark.parametrize("symbol", ["🔥", "❤️", "🇧🇷", "👍🏽", "🐦‍⬛", "#️⃣", "€", "+", "&"])
def test_a_symbol_is_reported_whole_like_an_unknown_word(model, symbol):
    assert model.unknown_words(f"a zorp, (red){symbol}bird - flim {symbol}!") == ["zorp", symbol, "flim"]


def test_python_and_the_command_report_emoji(model, finished_run, run_command):
    with pytest.warns(UnknownWordWarning, match=": 🔥$"):
        assert model.generate("a red 🔥 bird") == model.generate("a red bird")
    assert run_command("generate", finished_run.folder, "a 🔥 bird", "--out", "out")[2].endswith(": 🔥\n")


def test_the_seed_after_the_largest_is_0(model, finished_run, run_command):
    largest, folder = 2**32 - 1, finished_run.folder
    assert largest_difference(model.generate("a bird", largest, 2)[1], model.generate("a bird", 0)[0]) <= 1
    _, names, _ = run_command("generate", folder, "a bird", "--seed", largest, "--count", 2, "--out", "out")
    assert re.findall(r"seed(\d+)\.png", names) == [str(largest), "0"]
    assert run_command("morph", folder, "a bird", "--seed", largest, "--frames", 2, "--out", "a.png")[0] == 0


@pytest.mark.parametrize(
    ("caption", "message"),
    [
        ("", "empty"),
        (" ?! ", "empty"),
        ("zorp", "knows no word"),
        ("🐦", "knows no word"),
        ("a " * 2000, "limit"),
    ],
)
def test_an_unusable_caption_is_refused(model, caption, message):
    with pytest.raises(RayganError, match=message):
        model.generate(["a bird", caption])
    with pytest.raises(RayganError, match=message):
        model.edit(noise_picture(8, 8), caption)


@given(st.integers(1, 300), st.integers(1, 300))
def test_editing_adds_only_the_difference_at_the_photos_own_size(width, height):
    photo = noise_picture(width, height)
    canvas = Canvas(photo, 64)
    assert canvas.with_edit(canvas.square).tobytes() == photo.tobytes()
    lighter = canvas.with_edit(canvas.square.astype(int) + 10)
    assert largest_difference(lighter, (np.asarray(photo, int) + 10).clip(0, 255)) == 0


def test_a_large_photos_strips_add_up_to_one_enlargement():
    canvas, edited = Canvas(Image.new("RGB", (701, 701), (128,) * 3), 64), np.asarray(noise_picture(64, 64))
    red = Image.fromarray(edited[..., 0].astype(np.float32)).resize((701, 701), Image.Resampling.BICUBIC)
    assert np.abs(np.asarray(canvas.with_edit(edited))[..., 0] - np.clip(red, 0, 255)).max() <= 0.51


def test_the_difference_lands_where_it_was_made():
    photo = Image.new("RGB", (400, 200))
    photo.paste("red", (300, 20, 380, 100))
    canvas = Canvas(photo, 64)
    edited = canvas.with_edit(canvas.square[..., ::-1])
    assert [edited.getpixel(place) for place in [(340, 60), (340, 160), (60, 60)]] == [
        (0, 0, 255),
        (0, 0, 0),
        (0, 0, 0),
    ]


@given(st.floats(0, 2), st.integers(0, 255))
def test_strength_and_mask_scale_the_change_and_black_keeps_the_pixels(strength, grey):
    photo, mask = noise_picture(90, 50), np.zeros((50, 90), np.uint8)
    mask[:, 31:] = grey
    canvas = Canvas(photo, 64, strength, mask)
    edited = np.asarray(canvas.with_edit(canvas.square.astype(int) + 20))
    assert (edited[:, :31] == np.asarray(photo)[:, :31]).all()
    expected = (np.asarray(photo) + 20 * strength * (grey / 255)).clip(0, 255)
    assert np.abs(edited - expected)[:, 31:].max() <= 0.501


def test_a_mask_reads_alike_however_it_was_saved(model, tmp_path):
    photo, mask = noise_picture(90, 50), Image.new("L", (90, 50))
    mask.paste(255, (0, 0, 40, 30))
    expected = model.edit(photo, "a bird", mask=mask)
    assert photo != expected != model.edit(photo, "a bird")
    (tmp_path / "turned.png").write_bytes(turned_by_exif(mask))
    sixteen_bit = Image.fromarray(np.asarray(mask, np.uint16) * 257)
    for form in (*map(mask.convert, ("1", "P", "RGB", "RGBA")), sixteen_bit, tmp_path / "turned.png"):
        assert model.edit(photo, "a bird", mask=form) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strength": 2.1}, "from 0 to 2"),
        ({"strength": float("nan")}, "from 0 to 2"),
        ({"mask": Image.new("L", (50, 90), 255)}, "mask is 50x90, and the photo 90x50"),
        ({"mask": Image.new("L", (90, 50), 1)}, "no white"),
        ({"mask": Image.new("LA", (90, 50), (255, 0))}, "transparency"),
    ],
)
def test_an_unusable_strength_or_mask_is_refused(model, options, message):
    with pytest.raises(RayganError, match=message):
        model.edit(noise_picture(90, 50), "a bird", **options)


def test_an_edit_is_upright_and_keeps_transparency(model, tmp_path):
    photo = noise_picture(90, 50)
    (tmp_path / "turned.png").write_bytes(turned_by_exif(photo))
    assert model.edit(tmp_path / "turned.png", "a bird") == model.edit(photo, "a bird")
    photo.putalpha(photo.getchannel("R"))
    assert model.edit(photo, "a bird").getchannel("A") == photo.getchannel("A")


def test_a_model_says_what_it_cannot_do(store, tmp_path):
    text_only = raygan.load(train_here(store, tmp_path / "a", {"max_steps": 1}, "dm-gan").folder)
    with pytest.raises(RayganError, match="cannot edit"):
        text_only.edit(text_only.generate("a bird")[0], "a bird")
    published = raygan.load(train_here(store, tmp_path / "b", {"max_steps": 1, "protocol": "paper"}).folder)
    with pytest.raises(RayganError, match="needs a photo"):
        published.generate("a bird")
    assert published.edit(noise_picture(9, 9), "a bird").size == (9, 9)


def test_a_newer_or_damaged_model_is_refused(finished_run, tmp_path):
    folder = copy_of(finished_run, tmp_path) / "model"
    (folder / "model.safetensors").write_bytes(b"cut short")
    with pytest.raises(RayganError, match="damaged"):
        raygan.load(folder)
    (folder / "model.json").write_text(json.dumps({"format": "raygan-model", "format_version": 99}))
    with pytest.raises(RayganError, match="model format version 99"):
        raygan.load(folder)


def test_a_model_needs_neither_ray_nor_deepspeed(finished_run):
    program = (
        "import sys; sys.modules.update(ray=None, deepspeed=None); import raygan;"
        f"print(raygan.load({finished_run.model_folder.path!r}).generate('a bird')[0].size)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "(64, 64)\n"
