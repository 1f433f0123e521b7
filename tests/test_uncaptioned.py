"""Photos without captions: class folders, templates and a captioner."""

import pytest

from raygan import RayganError
from raygan.cluster.captioning import write_captions
from raygan.cluster.observer import Observer
from raygan.data.captioner import Captioner, thumbnail
from raygan.data.prepare import fingerprint_of
from raygan.data.sources import Hints, read_source
from raygan.data.store import Store
from tests.pictures import noise_picture, saved
from tests.sources import captions, records, shade, tar, write


def in_folders(root, *folders):
    return write(root, {f"{folder}/1.png": shade(number) for number, folder in enumerate(folders)})


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        (["red_card", "blue card"], [("red_card", "red card", None), ("blue card", "blue card", None)]),
        (
            ["set/train/001.Sooty_Tern", "set/test/n02085620-Pug/images"],
            [("001.Sooty_Tern", "Sooty Tern", "train"), ("n02085620-Pug", "Pug", "test")],
        ),
        (
            ["seg_train/seg_train/sea", "seg_test/seg_test/ice"],
            [("sea", "sea", "train"), ("ice", "ice", "test")],
        ),
        (["pets/red/猫", "pets/blue/猫"], [("red/猫", "red 猫", None), ("blue/猫", "blue 猫", None)]),
        (["bus", "train"], [("bus", "bus", "train"), ("train", "train", "train")]),
    ],
)
def test_a_folder_gives_the_class_and_the_caption(tmp_path, folders, expected):
    found = records(in_folders(tmp_path, *folders))
    assert [
        (found[n].label, *found[n].captions, found[n].split or expected[n][2]) for n in (0, 1)
    ] == expected


@pytest.mark.parametrize(
    "folders", [["images"], ["my trip"], ["part1", "part2"], ["train", "test"], ["00", "01"]]
)
def test_folders_that_name_no_classes_give_no_captions(tmp_path, folders):
    with pytest.raises(RayganError, match=r"(?s)no captioned photos.*--captioner"):
        records(in_folders(tmp_path, *folders))


def test_class_folders_do_not_hide_a_table_that_cannot_be_read(tmp_path):
    in_folders(tmp_path, "cat", "dog")
    with pytest.raises(RayganError, match="not valid JSON"):
        records(write(tmp_path, {"captions.json": '{"cat/1.png": "a cat",}'}))
    (tmp_path / "captions.json").rename(tmp_path / "captions.xml")
    with pytest.raises(RayganError, match=r"captions\.xml may hold the captions"):
        records(tmp_path)


def test_a_template_fills_in_only_what_is_missing(tmp_path):
    write(in_folders(tmp_path, "0", "1", "2"), {"1/1.txt": "its own", "2/1.txt": "\n"})
    for template in ("a {class} \\1", "a {} \\1", "a {label} \\1"):
        assert captions(tmp_path, caption_template=template) == {
            0: ["a 0 \\1"],
            1: ["its own"],
            2: ["a 2 \\1"],
        }
    assert captions(tmp_path / "0", caption_template="my dog") == {0: ["my dog"]}


def test_classes_from_a_table_a_shard_or_an_archive_each(tmp_path):
    sources = [
        {"0.png": shade(0), "1.png": shade(1), "labels.csv": "file,label\n0.png,cat\n1.png,red_fox"},
        {"0.tar": tar({"0.png": shade(0), "0.cls": "cat", "1.png": shade(1), "1.cls": "red_fox"})},
        {"cat.tar": tar({"cat/0.png": shade(0)}), "red_fox.tar": tar({"0.png": shade(1)})},
    ]
    for number, files in enumerate(sources):
        source = write(tmp_path / str(number), files)
        assert captions(source) == {0: ["cat"], 1: ["red fox"]}
        assert captions(source, caption_template="a {class}") == {0: ["a cat"], 1: ["a red fox"]}


def test_the_command_takes_a_template_and_refuses_a_wrong_one(tmp_path, run_command):
    in_folders(tmp_path / "in", "cat", "dog")
    status, _, errors = run_command("prepare", "in", "store", "--caption-template", "a {kind}")
    assert (status, "has {kind}" in errors, (tmp_path / "store").exists()) == (1, True, False)
    assert run_command("prepare", "in", "store", "--caption-template", "a {class}")[0] == 0
    assert [record.captions for record in Store(tmp_path / "store").split("train")] == [["a cat"], ["a dog"]]


class Counting(Observer):
    def __init__(self, stop_at=None):
        self.photos, self._stop_at = 0, stop_at

    def photos_captioned(self, count):
        self.photos += count
        if self.photos == self._stop_at:
            raise KeyboardInterrupt


def test_a_captioner_resumes_and_the_store_records_it(tmp_path, captioner, run_command, monkeypatch):
    monkeypatch.setenv("RAYGAN_CACHE", str(tmp_path / "cache"))
    files = {f"{('cat', 'dog')[n % 2]}/{n}.png": saved(noise_picture(8 + n, 8)) for n in range(7)}
    source = write(tmp_path / "in", files | {"cat/0.txt": "its own", "cat/cut.png": shade(1)[:45]})
    hints, resumed = Hints(captioner=captioner), Counting()
    with pytest.raises(KeyboardInterrupt):
        write_captions(str(source), hints, "cpu", Counting(stop_at=4))
    write_captions(str(source), hints, "cpu", resumed)
    assert resumed.photos == 2

    status, output, _ = run_command("prepare", source, "store", "--captioner", captioner)
    assert (status, f"The captions of 6 were written by the model {captioner}" in output) == (0, True)
    store = Store("store")
    assert store.manifest.skipped == {"the photo is damaged or cut short": 1}
    found = {record.name: record for record in store.split("train")}
    assert (found.pop("cat/0.png").captions, found["dog/1.png"].label) == (["its own"], "dog")
    alone = Captioner(captioner)
    expected = {name: [" ".join(alone([thumbnail(files[name])])[0].split())] for name in found}
    assert {name: record.captions for name, record in found.items()} == expected
    assert len({caption for (caption,) in expected.values()}) > 3

    # A run resumes on another machine, whose cache has none of the captions.
    monkeypatch.setenv("RAYGAN_CACHE", str(tmp_path / "another cache"))
    assert fingerprint_of(read_source(source, hints)) == store.source_fingerprint != store.fingerprint
    assert fingerprint_of(read_source(source, Hints(captioner="another"))) != store.source_fingerprint


def test_a_captioner_that_cannot_be_loaded_is_named(tmp_path, run_command):
    in_folders(tmp_path / "in", "photos")
    status, _, errors = run_command("prepare", "in", "store", "--captioner", "in")
    assert (status, "Cannot load the captioner" in errors, (tmp_path / "store").exists()) == (
        1,
        True,
        False,
    )
