"""A source's own split is honoured however it is given, or else refused."""

import json
import pickle
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from raygan import RayganError
from raygan.data.records import Skipped
from raygan.data.sources import Hints, read_source
from tests.sources import captions, delimited, json_lines, shade, splits, write

NAMES = {number: f"{('cat', 'dog')[number % 2]}/p {number}" for number in range(6)}
CAPTIONS = {
    "text files": {f"text/{name}.txt": "a pet" for name in NAMES.values()},
    "a table": {"captions.csv": delimited((f"images/{name}.png", "a pet") for name in NAMES.values())},
    "JSON": {"captions.json": json.dumps(dict.fromkeys(NAMES.values(), "a pet"))},
    "class folders": {},
}
PHOTOS = {f"images/{name}.png": shade(number) for number, name in NAMES.items()}


def lines(names, form="{}"):
    return "".join(form.format(name) + "\r\n" for name in names)


def each_with_split(lists):
    return [(f"{name}.png", split) for split, names in lists.items() for name in names]


# Each gives the files for a dictionary from splits to photos' names.
LISTS = {
    "names": lambda lists: {f"{split}.txt": "\ufeff" + lines(names) for split, names in lists.items()},
    "bare names": lambda lists: {
        f"splits/{split}_ids.txt": lines(name[4:] for name in names) for split, names in lists.items()
    },
    "with classes": lambda lists: {
        f"{split}list.txt": lines(names, "{}.png 3") for split, names in lists.items()
    },
    "from above": lambda lists: {
        f"{s}.lst": lines(names, "data/images/{}.png") for s, names in lists.items()
    },
    "absolute": lambda lists: {
        f"pets_{s}.txt": lines(names, "C:\\old\\{}.PNG") for s, names in lists.items()
    },
    "pickles": lambda lists: {f"{s}/filenames.pickle": pickle.dumps(names, 2) for s, names in lists.items()},
    "JSON lists": lambda lists: {f"{split}.json": json.dumps(names) for split, names in lists.items()},
    "one JSON": lambda lists: {"split.json": json.dumps(lists)},
    "JSON by name": lambda lists: {"splits.json": json.dumps(dict(each_with_split(lists)))},
    "one table": lambda lists: {"splits.csv": delimited(each_with_split(lists), ("image", "split"))},
    "any table": lambda lists: {"info.csv": delimited(each_with_split(lists), ("image", "split"))},
    "any JSON Lines": lambda lists: {
        "info.jsonl": json_lines({"image": name, "split": split} for name, split in each_with_split(lists))
    },
    "any JSON": lambda lists: {
        "info.json": json.dumps({s: [f"{name}.png" for name in names] for s, names in lists.items()})
    },
    "JSON objects": lambda lists: {
        f"pets_{s}.json": json.dumps({"images": [f"{name}.png" for name in names]})
        for s, names in lists.items()
    },
    "a column each": lambda lists: {f"{s}.csv": lines(["filename", *names]) for s, names in lists.items()},
    "no suffix": lambda lists: {f"splits/{split}": lines(names) for split, names in lists.items()},
    "on one line": lambda lists: {f"{split}.txt": str(names) for split, names in lists.items()},
    "named JSON": lambda lists: {f"pets_{split}.json": json.dumps(names) for split, names in lists.items()},
    "CelebA": lambda lists: {
        "list_eval_partition.txt": lines(
            f"{name} {['train', 'val', 'test'].index(split)}" for name, split in each_with_split(lists)
        )
    },
}


@pytest.mark.parametrize("form", LISTS)
@given(
    st.lists(st.sampled_from(["train", "val", "test"]), min_size=6, max_size=6),
    st.sampled_from(list(CAPTIONS)),
)
@settings(max_examples=12)
def test_every_photo_gets_its_listed_split(tmp_path_factory, form, chosen, kind):
    lists = {split: [NAMES[n] for n, own in enumerate(chosen) if own == split] for split in chosen}
    source = write(tmp_path_factory.mktemp("in"), PHOTOS | CAPTIONS[kind] | LISTS[form](lists))
    assert splits(source) == {n: split.replace("val", "validation") for n, split in enumerate(chosen)}


def pets(root, files):
    return write(root, PHOTOS | CAPTIONS["text files"] | files)


def test_lists_of_classes(tmp_path):
    source = pets(tmp_path, {"trainclasses.txt": "cat", "testclasses.txt": "dog"})
    assert splits(source) == {number: ("train", "test")[number % 2] for number in NAMES}


def test_a_photo_in_no_list_is_trained_on_only_if_training_has_no_list(tmp_path):
    assert splits(pets(tmp_path, {"test.txt": "p 0"})) == dict.fromkeys(NAMES) | {0: "test"}
    assert splits(pets(tmp_path, {"train.txt": "p 1"})) == {0: "test", 1: "train"}
    assert Skipped("images/cat/p 2.png", "in no split's list") in read_source(tmp_path)


def test_trainval_gives_way_to_the_lists_that_divide_it(tmp_path):
    source = pets(tmp_path, {"trainval.txt": "p 0\np 1", "val.txt": "p 1", "test.txt": "p 2"})
    assert splits(source) == {0: "train", 1: "validation", 2: "test"}


def test_lists_count_beside_a_named_table_and_inside_a_sorted_archive(tmp_path):
    files = {"0.png": shade(0), "1.png": shade(1), "test.txt": "1.png"}
    table = write(tmp_path / "a", files | {"c.csv": "0.png,a bird\n1.png,a jay"}) / "c.csv"
    archive = shutil.make_archive(
        tmp_path / "b", "tar", write(tmp_path / "b", files | {"0.txt": "a", "1.txt": "b"})
    )
    assert splits(table) == splits(archive) == {0: None, 1: "test"}


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("data set", ("Train", "test")),
        ("is_train", (True, False)),
        ("is_training_image", (1, 0)),
        ("Is test", (0, 1)),
    ],
)
def test_a_column_of_splits_under_another_name(tmp_path, column, cells):
    table = delimited([(f"{n}.png", cell, "train") for n, cell in enumerate(cells)], ("file", column, "text"))
    write(tmp_path, {"0.png": shade(0), "1.png": shade(1), "c.csv": table})
    assert splits(tmp_path) == {0: "train", 1: "test"}


def test_splits_within_json(tmp_path):
    files = {"0.png": shade(0), "1.png": shade(1)}
    keyed = {"train": [{"image": "0.png", "caption": "a"}], "test": {"1.png": "b"}}
    beside = {"0.txt": "a", "1.txt": "b", "0.json": '{"split": "train"}', "1.json": '{"split": "test"}'}
    parts = {f"{s}.jsonl": json_lines([{"image": f"{n}.png", "text": "a"}]) for n, s in enumerate(keyed)}
    whole = {"metadata.csv": "0.png,a bird\n1.png,a jay"}
    for number, own in enumerate([{"c.json": json.dumps(keyed)}, beside, parts | whole]):
        assert splits(write(tmp_path / str(number), files | own)) == {0: "train", 1: "test"}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (("cars_train", "cars_test"), ["train", "test"]),
        (("Train2017", "Val2017"), ["train", "validation"]),
        (("images", "test_images"), [None, "test"]),
        (("freight_train", "test_tube"), [None, None]),
    ],
)
def test_folders_that_differ_by_a_splits_name(tmp_path, folders, expected):
    files = {f"{folder}/1.png": shade(number) for number, folder in enumerate(folders)}
    write(tmp_path, files | {f"{folder}/1.txt": "a" for folder in folders})
    assert splits(tmp_path) == dict(enumerate(expected))


@pytest.mark.parametrize(
    "folders", [("images", "test_images"), ("images/train", "images/test"), ("trainA", "testA")]
)
def test_a_splits_table_describes_the_photos_in_that_splits_folder(tmp_path, folders):
    for number, (split, folder) in enumerate(zip(("train", "test"), folders, strict=True)):
        write(
            tmp_path,
            {f"{folder}/1.png": shade(number), f"{split}.csv": delimited([("1.png", f"pet {number}")])},
        )
    assert captions(tmp_path) == {0: ["pet 0"], 1: ["pet 1"]}
    assert splits(tmp_path) == {0: "train", 1: "test"}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": 0, "img_id": 1, "text": "a pet"}, "id and img_id could each hold the photos"),
        ({"image": "1.png", "prompt": "Describe it.", "response": "a pet"}, "prompt and response could each"),
        ({"image": "1.png", "text": "a pet", "partition": 2}, "has partition '2'"),
        ({"image": "1.png", "text": "a pet", "is_valid": True}, "give --split-column is_valid"),
        ({"image": "1.png", "text": "a pet", "train": 0}, "give --split-column train"),
    ],
)
def test_a_column_of_unclear_meaning_is_refused(tmp_path, row, message):
    write(tmp_path, {"0.png": shade(0), "1.png": shade(1), "pets.jsonl": json_lines([row])})
    with pytest.raises(RayganError, match=message):
        splits(tmp_path)


def test_an_unclear_flag_is_a_split_once_named_and_an_unknown_split_is_refused(tmp_path):
    table = "image,text,is_valid,Usage\n0.png,a pet,False,Training\n1.png,a pet,True,PublicTest"
    write(tmp_path, {"0.png": shade(0), "1.png": shade(1), "c.csv": table})
    items = read_source(tmp_path, Hints(split_column="is_valid"))
    assert [item.split for item in items] == ["train", "validation"]
    with pytest.raises(RayganError, match="has Usage 'PublicTest'"):
        splits(tmp_path)


@pytest.mark.parametrize(
    ("names", "expected"),
    [(("train_1", "test_1_aligned"), ["train", "test"]), (("train_1", "test_tube", "bus_1"), [None] * 3)],
)
def test_a_split_in_every_photos_name(tmp_path, names, expected):
    for number, name in enumerate(names):
        write(tmp_path, {f"{name}.png": shade(number), f"{name}.txt": "a pet"})
    assert splits(tmp_path) == dict(enumerate(expected))


def test_energons_hidden_split_is_refused(tmp_path):
    photos = write(tmp_path / "photos", {"1.png": shade(1), "1.txt": "a pet"})
    shutil.make_archive(tmp_path / "in/shard_0", "tar", photos)
    with pytest.raises(RayganError, match=r"split\.yaml gives a split"):
        splits(write(tmp_path / "in", {".nv-meta/split.yaml": "split_parts: {val: [shard_0.tar]}"}))


def test_a_photo_of_a_train_and_notes_on_training_are_no_lists(tmp_path):
    files = {
        "train.png": shade(0),
        "train.txt": "a red train",
        "training_notes.txt": "It took a day.\nOr two.",
    }
    assert splits(write(tmp_path, files | {"train_config.json": '{"name": "x", "steps": 5}'})) == {0: None}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"test.txt": "17\n18"}, "test.txt looks like a split, but it names no photo.*'17'"),
        ({"train.txt": "p 0", "pets_test.txt": "17\n18"}, "pets_test.txt looks like a split"),
        ({"train.txt": "p 0\np 1", "test.txt": "p 1"}, "listed for both train and test"),
        ({"test_ids.npy": b"\x93NUMPY"}, "does not read that format"),
        ({"splits.yaml": "test: [p 0]"}, "does not read that format"),
        ({"test.txt": "x " + "1.5 " * 60 + "y"}, "names no photo"),
        ({"split.txt": "p 0\np 1"}, "does not say train, validation or test"),
        ({"test.json": '{"seed": 1}'}, "test.json looks like a split"),
        ({"test/filenames.pickle": pickle.dumps({1: 2})}, "not a plain list of names"),
        ({"test.txt": "p 0".encode("utf-16")}, "test.txt is not UTF-8"),
        (
            {"images/fox/p 0.png": shade(9), "text/fox/p 0.txt": "a fox", "test.txt": "p 0"},
            "'p 0' could be images/cat/p 0 or images/fox/p 0",
        ),
        (
            {"images/test/9.png": shade(9), "text/test/9.txt": "a fox", "train.txt": "9"},
            "lists images/test/9.png for training, but its folder",
        ),
    ],
)
def test_a_split_that_cannot_be_applied_is_refused_before_any_photo_is_read(tmp_path, files, message):
    with pytest.raises(RayganError, match=message):
        next(read_source(pets(tmp_path, files)))
