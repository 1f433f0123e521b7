import json
import os
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from raygan import RayganError
from raygan.data.prepare import prepare
from raygan.data.sources import read_source
from tests.pictures import opened, saved


def grey(number):
    return Image.new("RGB", (200, 100), (20 * number,) * 3)


def write_cub(root, faults):
    """A photo for each entry of `faults`, whose shade and captions both give its number."""
    names = [f"00{number % 2}.Kind/Bird_{number}" for number in range(len(faults))]
    dataset = root / "CUB_200_2011"
    for number, (name, fault) in enumerate(zip(names, faults, strict=True)):
        photo, text = dataset / "images" / f"{name}.jpg", root / "text" / f"{name}.txt"
        for file in (photo, text):
            file.parent.mkdir(parents=True, exist_ok=True)
        if fault != "no photo":
            photo.write_bytes(saved(grey(number), "JPEG")[: 100 if fault == "cut short" else None])
        if fault != "no text":
            lines = {"few captions": 1, "blank text": 0}.get(fault, 10)
            text.write_bytes(("\ufeff" + f"bird  {number}\r\n" * lines + "\r\n").encode())
    (dataset / "images.txt").write_text("".join(f"{n} {name}.jpg\n" for n, name in enumerate(names)))
    (dataset / "bounding_boxes.txt").write_text(
        "".join(f"{n} 80.0 30.0 40.0 20.0\n" for n in range(len(names)))
    )
    for split, listed in {"train": names, "test": []}.items():
        (root / split).mkdir()
        (root / split / "filenames.pickle").write_bytes(pickle.dumps(listed, protocol=0))
    return root


@given(
    st.lists(
        st.sampled_from([None, "few captions", "no photo", "no text", "blank text", "cut short"]), max_size=8
    )
)
def test_every_caption_stays_with_its_photo(tmp_path_factory, faults):
    faults = [*faults, None]
    store = prepare(
        read_source(write_cub(tmp_path_factory.mktemp("cub"), faults)), tmp_path_factory.mktemp("out")
    )
    usable = [number for number, fault in enumerate(faults) if fault in (None, "few captions")]
    numbers = [round(opened(record.image).getpixel((0, 0))[0] / 20) for record in store.split("train")]
    assert sorted(numbers) == usable
    assert [set(record.captions) for record in store.split("train")] == [{f"bird {n}"} for n in numbers]
    assert sum(store.skipped.values()) == len(faults) - len(usable)


@pytest.mark.parametrize("folder", ["birds", "anything"])
def test_cub_is_cropped_around_the_box_whatever_its_path(tmp_path, folder):
    record = prepare(read_source(write_cub(tmp_path / folder, [None])), tmp_path / "out").split("train")[0]
    assert opened(record.image).size == (60, 60)
    assert record.box == [10, 20, 40, 20]
    assert record.label == "000.Kind"


def test_nothing_in_a_pickle_gets_to_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    root = write_cub(tmp_path / "cub", [None])
    (root / "train/filenames.pickle").write_bytes(pickle.dumps(MakesAFolder()))
    with pytest.raises(RayganError, match="not a plain list of names"):
        prepare(read_source(root), tmp_path / "out")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cub"]


def test_parquet_splits_come_from_the_file_names(tmp_path):
    for name in ("train-0", "train-1", "Test", "val"):
        rows = {"Image": [saved(grey(1)), None, saved(grey(2))], "TEXT": ["a bird", "lost", None]}
        pq.write_table(pa.table(rows), tmp_path / f"{name}.parquet")
    store = prepare(read_source(tmp_path), tmp_path / "out")
    assert store.splits == {"train": 2, "test": 1, "validation": 1}
    assert store.skipped == {"the row holds no image bytes": 4, "no caption": 4}
    first = json.loads((store.path / "skipped.jsonl").read_text().splitlines()[0])
    assert first == {"name": "Test.parquet, row 2", "reason": "the row holds no image bytes"}


def test_an_unusable_source_says_what_was_looked_for_and_found(tmp_path):
    (tmp_path / "notes.doc").touch()
    with pytest.raises(RayganError, match=r"Looked for a CUB.*found notes\.doc"):
        read_source(tmp_path)
    pq.write_table(pa.table({"image": [b""], "words": ["a"]}), tmp_path / "train.parquet")
    with pytest.raises(RayganError, match=r"needs a column named captions.*it has image, words"):
        list(read_source(tmp_path))
    (tmp_path / "train.parquet").write_text("not a table")
    with pytest.raises(RayganError, match="not a readable Parquet table"):
        list(read_source(tmp_path))


def test_real_cub(shared, tmp_path):
    store = prepare(read_source(shared / "data/cub"), tmp_path)
    assert store.splits == {"train": 103, "test": 52}
    assert store.captions == 1550
    assert sum(store.skipped.values()) == 11_634
    assert {opened(record.image).mode for split in store.splits for record in store.split(split)} == {"RGB"}


def test_real_parquet(shared, tmp_path):
    store = prepare(read_source(shared / "data/birds"), tmp_path)
    assert store.splits == {"train": 4544, "test": 1358}
    source = pq.read_table(shared / "data/birds/train.parquet").slice(3333, 1).to_pylist()[0]
    record = store.split("train")[3333]
    assert (record.image, record.label) == (source["image"]["bytes"], source["label"])
