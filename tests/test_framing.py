"""Finding a photo's subject, and keeping an edit to it."""

import dataclasses
import io
import json
import shutil

import numpy as np
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import raygan
from raygan.data.prepare import prepare
from raygan.data.records import Record
from raygan.data.sources import read_source
from raygan.inference.editing import Canvas
from raygan.inference.framing import find_subject
from raygan.inference.model_folder import READY_MODELS
from raygan.recipes import resolve
from tests.serving import pictures_in, served_here
from tests.training import train_here

READY = "pretrained:birds"


def red_patches(square):
    """A finder whose subject is whatever is red, and fills a fifth of a patch."""
    share = (square[..., 0].astype(int) - square[..., 2] > 60).reshape(22, 14, 22, 14).mean((1, 3))
    return np.where(share > 0.2, 6, -4).astype(np.float32)[None]


def sky_with(box, size=(1500, 1000)):
    photo = Image.new("RGB", size, (120, 160, 220))
    photo.paste((200, 30, 30), box)
    return photo


@given(st.integers(25, 700), st.floats(0, 1), st.floats(0, 1))
def test_the_window_closes_in_on_a_subject_of_any_size_and_place(side, across, down):
    left, top = int(across * (1500 - side)), int(down * (1000 - side))
    box = (left, top, left + side, top + side)
    window = find_subject(sky_with(box), red_patches).window
    assert min(np.subtract(box, window) * (1, 1, -1, -1)) >= -0.03 * side
    assert max(np.subtract(window[2:], window[:2])) < 2.5 * side


def test_an_edge_is_as_sharp_as_the_photos_own():
    box = (603, 401, 1011, 797)
    canvas = Canvas(photo := sky_with(box), 64, finder=red_patches)
    redness = ((canvas.square[..., :1].astype(float) - 120) / 80).clip(0, 1)
    edited = canvas.with_edit((canvas.square + redness * (-170, 150, 0)).round().astype(np.uint8))
    photo.paste((30, 180, 30), box)
    assert np.abs(np.asarray(edited, int) - photo).max() < 25  # A plain enlargement is off by over 80.


@pytest.mark.parametrize("recipe", ["dm-manigan", "manigan", "sisgan", "filmed-gan", "text-edit"])
def test_a_published_editor_finds_the_subject_except_under_its_papers_protocol(recipe):
    assert resolve(recipe, "tiny").model.finds_subject
    assert not resolve(recipe, "tiny", {"protocol": "paper"}).model.finds_subject


@pytest.fixture(scope="module")
def birds(shared, tmp_path_factory):
    """Whole photos, with boxes."""
    records = [item for item in read_source(str(shared / "data/cub")) if isinstance(item, Record)]
    return prepare(
        [record for record in records if record.split == "test"][::9], tmp_path_factory.mktemp("cub")
    )


def bird_in(birds, row=0):
    stored = birds.split("test").read(row, ["image", "box"])
    return Image.open(io.BytesIO(stored["image"])).convert("RGB"), stored["box"]


def test_evaluate_shows_that_the_ready_model_keeps_to_the_box(birds, run_command):
    words = ["--data", birds.path, "--samples", 3, "--scores", "change_in_box,change_outside_box", "--json"]
    scores = json.loads(run_command("evaluate", READY, *words, "--tasks", "edit")[1])["tasks"]["edit"][
        "model"
    ]
    assert scores["change_in_box"]["value"] > 0.01
    assert scores["change_outside_box"]["value"] < 0.002


def test_a_small_bird_is_found_and_the_rest_keeps_its_pixels(birds):
    bird, photo = bird_in(birds)[0], Image.new("RGB", (3000, 2000), (120, 160, 220))
    photo.paste(bird.resize((200, 150)), (2300, 300))
    changed = np.argwhere((np.asarray(raygan.load(READY).edit(photo, "make it pink")) != photo).any(2))
    assert len(changed) > 500
    assert np.abs(changed - (375, 2400)).max() < 100


def test_without_a_subject_it_says_so_and_changes_nothing_unless_a_region_is_marked(shared):
    model, client = raygan.load(READY), served_here(READY)
    room = Image.open(min((shared / "data/coco").rglob("*.jpg"))).resize((300, 200))
    with pytest.warns(raygan.UnchangedWarning):
        assert model.edit(room, "a red bird").tobytes() == room.tobytes()
    assert model.edit(room, "green", mask=Image.new("L", room.size, 255)).tobytes() != room.tobytes()
    assert "no colour" in model.builder.reading("a long tail", edits=True).problem
    assert model.builder.reading("make it crimson", edits=True).replaced_words == {"crimson": "red"}
    room.save(file := io.BytesIO(), "PNG")
    with pytest.raises(openai.BadRequestError, match="nothing was changed"):
        client.images.edit(image=("room.png", file.getvalue()), prompt="a red bird")
    drawn = model.generate("a yellow bird")[0]
    with pytest.warns(raygan.UnchangedWarning, match="already"):
        assert model.edit(drawn, "make it yellow").tobytes() == drawn.tobytes()
    drawn.save(file := io.BytesIO(), "PNG")
    (served,) = pictures_in(client.images.edit(image=("bird.png", file.getvalue()), prompt="blue wings"))
    assert served.tobytes() == model.edit(drawn, "blue wings").tobytes() != drawn.tobytes()


def test_without_dinov2_a_server_still_draws_and_says_why_it_cannot_edit(tmp_path):
    folder = shutil.copytree(READY_MODELS / "birds", tmp_path / "model")
    card = json.loads((folder / "model.json").read_text()) | {"dino": str(tmp_path / "absent.safetensors")}
    (folder / "model.json").write_text(json.dumps(card))
    client = served_here(folder)
    pictures_in(client.images.generate(prompt="a red bird"))[0].save(file := io.BytesIO(), "PNG")
    with pytest.raises(openai.BadRequestError, match="under dino in model"):
        client.images.edit(image=("bird.png", file.getvalue()), prompt="blue wings")


def test_a_published_editor_changes_only_the_subject(birds, tmp_path):
    rows = birds.split("test")
    store = prepare(
        [dataclasses.replace(rows[row], split="train") for row in range(len(rows))], tmp_path / "store"
    )
    model = raygan.load(train_here(store, tmp_path / "run", {"max_steps": 1}, "sisgan").folder)
    photo, (left, top, width, height) = bird_in(birds)
    change = np.abs(np.asarray(model.edit(photo, "a red bird"), int) - photo).mean(2)
    inside = change[int(top) : int(top + height), int(left) : int(left + width)].sum()
    assert inside > 0.9 * change.sum() > 0
