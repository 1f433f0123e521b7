import json
import os
import pickle
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from raygan import RayganError
from raygan.data.prepare import prepare
from raygan.data.sources import Hints, read_source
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
    assert sum(store.manifest.skipped.values()) == len(faults) - len(usable)


@pytest.mark.parametrize("folder", ["birds", "anything"])
def test_cub_is_cropped_around_the_box_whatever_its_path(tmp_path, folder):
    record = prepare(read_source(write_cub(tmp_path / folder, [None])), tmp_path / "out").split("train")[0]
    assert opened(record.image).size == (60, 60)
    assert record.box == [10, 20, 40, 20]
    assert record.label == "000.Kind"


def test_cub_as_it_is_downloaded(tmp_path):
    """The photos in one archive, and in another the split with a third that holds the captions."""
    root = write_cub(tmp_path / "birds", [None] * 3)
    expected = prepare(read_source(root / "CUB_200_2011"), tmp_path / "expected")
    photos = shutil.make_archive(tmp_path / "CUB_200_2011", "gztar", root, "CUB_200_2011")
    shutil.make_archive(root / "text", "zip", root, "text")
    for name in ("CUB_200_2011", "text"):
        shutil.rmtree(root / name)
    with pytest.raises(RayganError, match="give it to --captions"):
        list(read_source(photos))
    hints = Hints(captions=shutil.make_archive(tmp_path / "birds", "zip", tmp_path, "birds"))
    assert prepare(read_source(photos, hints), tmp_path / "store").fingerprint == expected.fingerprint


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
    assert store.manifest.skipped == {"the row names no photo": 4, "no caption": 4}
    first = json.loads((store.path / "skipped.jsonl").read_text().splitlines()[0])
    assert first == {"name": "Test.parquet, row 2", "reason": "the row names no photo"}


def test_an_unusable_source_says_what_was_looked_for_and_found(tmp_path):
    (tmp_path / "notes.doc").touch()
    with pytest.raises(RayganError, match=r"holds notes\.doc.\nLooked for.*CUB"):
        list(read_source(tmp_path))
    pq.write_table(pa.table({"image": [b"x"], "year": [1]}), tmp_path / "train.parquet")
    with pytest.raises(RayganError, match="no column of captions; its columns are image, year"):
        list(read_source(tmp_path))
    (tmp_path / "train.parquet").write_text("not a table")
    with pytest.raises(RayganError, match="not a readable Parquet table"):
        list(read_source(tmp_path))


def test_real_cub(shared, tmp_path):
    store = prepare(read_source(shared / "data/cub"), tmp_path)
    assert store.splits == {"train": 103, "test": 52}
    assert store.manifest.captions == 1550
    assert sum(store.manifest.skipped.values()) == 11_634
    assert {opened(record.image).mode for split in store.splits for record in store.split(split)} == {"RGB"}


def test_real_parquet(shared, tmp_path):
    store = prepare(read_source(shared / "data/birds"), tmp_path)
    assert store.splits == {"train": 4544, "test": 1358}
    source = pq.read_table(shared / "data/birds/train.parquet").slice(3333, 1).to_pylist()[0]
    record = store.split("train")[3333]
    assert (record.image, record.label) == (source["image"]["bytes"], source["label"])


def write_flowers(root, photos):
    """Made-up captions in the layout that users have. Each names its photo, and a class has three."""
    texts = root / "cvpr2016_flowers"
    for number, photo in enumerate(photos):
        file = texts / f"text_c10/class_{number // 3:05d}/{photo.stem}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"the flower {photo.stem}\n" * 10)
    for name, numbers in {"train": range(6), "val": (6, 7), "test": (8, 9)}.items():
        lines = "".join(f"class_{number:05d}\r\n" for number in numbers)
        (texts / f"{name}classes.txt").write_bytes(f"\ufeff{lines}".encode())


def test_oxford_102(shared, tmp_path):
    shutil.copytree(shared / "data/flowers", tmp_path / "flowers")
    with pytest.raises(RayganError, match="captions ship apart"):
        prepare(read_source(tmp_path / "flowers"), tmp_path / "store")
    write_flowers(tmp_path / "flowers", sorted((tmp_path / "flowers/jpg").iterdir()))
    (tmp_path / "flowers/cvpr2016_flowers/text_c10/class_00000/image_00001.txt").unlink()
    store = prepare(read_source(tmp_path / "flowers"), tmp_path / "store")
    assert (store.splits, store.manifest.skipped) == ({"train": 23, "test": 6}, {"no caption file": 1})
    assert all(record.captions == [f"the flower {record.name}"] * 10 for record in store.split("train"))
    assert {record.label for record in store.split("test")} == {"class_00008", "class_00009"}


def test_real_coco(shared, tmp_path):
    store = prepare(read_source(shared / "data/coco"), tmp_path)
    assert (store.splits, store.manifest.captions) == ({"train": 10, "test": 10}, 100)
    assert all(
        caption == " ".join(caption.split()) for record in store.split("train") for caption in record.captions
    )


@given(st.permutations(range(6)), st.sets(st.integers(0, 5), max_size=4))
def test_cocos_captions_stay_with_their_photos(tmp_path_factory, order, absent):
    root = tmp_path_factory.mktemp("coco")
    for year in (2014, 2017):
        (root / f"images/train{year}").mkdir(parents=True)
        for number in set(order) - absent:
            grey(number).save(root / f"images/train{year}/{number}.png")
        document = {
            "images": [{"id": 100 + number, "file_name": f"{number}.png"} for number in order],
            "annotations": [
                {"image_id": 100 + number, "caption": f" shade {number}\n"} for number in range(6)
            ],
        }
        (root / "annotations").mkdir(exist_ok=True)
        (root / f"annotations/captions_train{year}.json").write_text(json.dumps(document))
    with pytest.raises(RayganError, match="2014 and 2017"):
        list(read_source(root))
    store = prepare(read_source(root / "annotations/captions_train2014.json"), root / "store")
    assert store.splits == {"train": 6 - len(absent)}
    for record in store.split("train"):
        assert record.captions == [f"shade {opened(record.image).getpixel((0, 0))[0] // 20}"]
