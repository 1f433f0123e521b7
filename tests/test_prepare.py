import json
import uuid

import numpy as np
import pytest
from PIL import Image

from raygan import RayganError
from raygan.data.prepare import prepare
from raygan.data.records import Record
from raygan.data.store import Store
from tests.pictures import largest_difference, noise_picture, opened, saved, turned_by_exif
from tests.training import contents

PICTURE = noise_picture(30, 20).convert("L").convert("RGB")


def records(*images):
    return [Record(f"photo {n}", "train", image, [f"caption {n}"]) for n, image in enumerate(images)]


@pytest.mark.parametrize(
    "content",
    [
        saved(PICTURE.convert("L")),
        saved(PICTURE.convert("L").convert("P")),
        saved(PICTURE.convert("RGBA")),
        saved(PICTURE.convert("CMYK"), "TIFF"),
        saved(Image.fromarray(np.asarray(PICTURE.convert("L"), np.uint16) * 257)),
        turned_by_exif(PICTURE),
    ],
    ids=["grey", "palette", "alpha", "cmyk", "16 bits", "rotated"],
)
def test_a_photo_is_stored_the_same_however_it_was_saved(tmp_path, content):
    stored = opened(prepare(records(content), tmp_path).split("train")[0].image)
    assert largest_difference(stored, PICTURE) == 0


def test_a_large_photo_is_shrunk_and_a_huge_one_skipped(tmp_path):
    store = prepare(
        records(saved(Image.new("RGB", (2000, 1000))), saved(Image.new("1", (9000, 9000)))), tmp_path
    )
    assert opened(store.split("train")[0].image).size == (768, 384)
    assert store.manifest.skipped == {"the photo is over the limit of 80,000,000 pixels": 1}


def test_rows_are_found_across_shards_at_a_url(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYGAN_CACHE", str(tmp_path))
    store = prepare(records(*[saved(PICTURE)] * 2050), f"memory://{uuid.uuid4()}")
    split = Store(str(store.path)).split("train")
    assert [split[n].captions for n in (0, 1023, 1024, 2049)] == [
        [f"caption {n}"] for n in (0, 1023, 1024, 2049)
    ]


def test_preparing_again_changes_nothing_and_other_data_is_refused(tmp_path):
    prepare(records(saved(PICTURE)), tmp_path)
    before = contents(tmp_path)
    prepare(records(saved(PICTURE)), tmp_path)
    with pytest.raises(RayganError, match="other data"):
        prepare(records(saved(PICTURE.rotate(180))), tmp_path)
    assert contents(tmp_path) == before


def test_a_folder_of_the_users_is_left_alone(tmp_path):
    (tmp_path / "shards").mkdir()
    (tmp_path / "shards/mine.txt").write_text("mine")
    with pytest.raises(RayganError, match="not empty"):
        prepare(records(saved(PICTURE)), tmp_path)
    assert list(contents(tmp_path).values()) == [b"mine"]


def test_a_source_with_nothing_usable_leaves_nothing(tmp_path):
    with pytest.raises(RayganError, match="1 skipped: the photo is not in a known image format"):
        prepare(records(b"text"), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_newer_store_is_refused_by_name(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format": "raygan-store", "format_version": 99}))
    with pytest.raises(RayganError, match="store format version 99"):
        Store(tmp_path)
