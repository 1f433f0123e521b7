"""A user's own photos and captions, in every form and as people really save them."""

import io
import json
import shutil
import tarfile
import unicodedata
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from raygan import RayganError
from raygan.data.prepare import prepare
from raygan.data.sources import Hints, read_source
from raygan.data.splitting import settle_splits
from raygan.data.subsets import training_and_validation
from raygan.files import locate
from tests.pictures import opened
from tests.sources import (
    CAPTIONS,
    NAMES,
    delimited,
    in_base64,
    json_lines,
    parquet,
    photos,
    read_back,
    rows,
    shade,
    sidecars,
    web_server,
    write,
)

LITTER = {
    "__MACOSX/._a.png": "junk",
    "._a.png": "junk",
    "._a.txt": b"\0",
    "Thumbs.db": "junk",
    ".thumbnails/a.png": shade(9),
}
WIDE = [(NAMES[number], *own, "")[:3] for number, own in CAPTIONS.items()]
FORMS = {
    "text files": photos() | sidecars() | {"README.txt": "About these, and more."},
    "text files from Windows": photos() | sidecars(suffix=".TXT", start="\ufeff", end="\r\n\r\n") | LITTER,
    "text files in a folder of their own": photos("images/x/") | sidecars("captions/x/"),
    "metadata.csv": photos("data/") | {"data/metadata.csv": delimited(rows())},
    "metadata.jsonl": photos()
    | {"metadata.jsonl": json_lines({"file_name": NAMES[n], "text": own} for n, own in CAPTIONS.items())},
    "a JSON list": photos()
    | {"all.json": json.dumps([{"Image": name, "Caption": text} for name, text in rows()], indent=2)},
    "Excel's CSV": photos()
    | {
        "Captions.CSV": "\ufeffsep=;\r\nMy birds, 2027;\r\n;\r\n"
        + delimited([*rows(), ("", "")], (" File Name", "CAPTION "), delimiter=";")
    },
    "plain TSV": photos()
    | {"c.tsv": "".join(f"{text}\t{name}\n" for name, text in [("image", "caption"), *rows()])},
    "no header": photos() | {"c.csv": delimited(rows(), None)},
    "headers in Chinese": photos() | {"c.csv": delimited(rows(), ("图片", "描述"))},
    "a column for each caption": photos() | {"c.csv": delimited(WIDE, ("image", "caption_1", "caption_2"))},
    "lists written by pandas": photos()
    | {"c.csv": delimited([(NAMES[n], own) for n, own in CAPTIONS.items()])},
    "backslashes": photos("My photos/") | {"c.csv": delimited(rows(lambda n: f".\\My Photos\\{NAMES[n]}"))},
    "another machine's paths": photos("pics/")
    | {"c.csv": delimited(rows(lambda n: f"C:\\me\\pics\\{NAMES[n]}"))},
    "names alone": photos("deep/down/") | {"c.csv": delimited(rows(lambda n: NAMES[n].lower()))},
    "names without endings": photos("images/")
    | {"c.csv": delimited(rows(lambda n: NAMES[n][:-4]), ("image_id", "caption"))},
    "accents from macOS": {unicodedata.normalize("NFD", name): data for name, data in photos().items()}
    | {"c.csv": delimited(rows())},
    "base64": {"c.jsonl": json_lines({"image": data, "caption": text} for data, text in rows(in_base64))},
    "Parquet of paths": photos()
    | {"c.parquet": parquet({"path": list(NAMES.values()), "captions": list(CAPTIONS.values())})},
    "Parquet that repeats its bytes": {
        "c.parquet": parquet(dict(zip(("image", "text"), zip(*rows(shade), strict=True), strict=True)))
    },
    "Flickr8k": photos("Flicker8k_Dataset/")
    | {
        "text/Flickr8k.token.txt": "".join(f"{name}#{n}\t{text}\n" for n, (name, text) in enumerate(rows())),
        "text/Flickr8k.lemma.token.txt": "a.png#0\tlemma\n",
        "text/ExpertAnnotations.txt": "a.png\ta.png#2\t1\t1\t2\n",
        "text/Flickr_8k.trainImages.txt": "a.png\n",
    },
    "Flickr8k from Kaggle": photos("Images/") | {"captions.txt": delimited(rows(), ("image", "caption"))},
}


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_store(tmp_path, form, packing):
    source = write(tmp_path / "my photos", FORMS[form])
    source = shutil.make_archive(tmp_path / "all", packing, tmp_path, "my photos") if packing else source
    store = prepare(read_source(source), tmp_path / "store")
    assert read_back(store) == list(CAPTIONS.items())
    assert store.skipped() == []
    assert Image.open(store.path / store.SHEET).width > 500


@pytest.mark.parametrize("captions", ["elsewhere/c.csv", "texts", "texts.zip"])
def test_captions_in_a_second_place(tmp_path, captions):
    write(tmp_path, photos("photos/") | sidecars("texts/") | {"elsewhere/c.csv": delimited(rows())})
    shutil.make_archive(tmp_path / "texts", "zip", tmp_path, "texts")
    items = read_source(tmp_path / "photos", Hints(captions=str(tmp_path / captions)))
    assert read_back(prepare(items, tmp_path / "store")) == list(CAPTIONS.items())


def test_a_table_by_itself_with_absolute_and_climbing_paths(tmp_path):
    table = rows(lambda number: f"../photos/{NAMES[number]}" if number else str(tmp_path / "photos/a.png"))
    write(tmp_path, photos("photos/") | {"tables/test.csv": delimited(table)})
    store = prepare(read_source(tmp_path / "tables/test.csv"), tmp_path / "store")
    assert (read_back(store), store.splits) == (list(CAPTIONS.items()), {"train": 3})


def test_sources_at_a_url(tmp_path, bucket):
    write(
        tmp_path / "site",
        photos("set/images/") | {"set/c.csv": delimited(rows(lambda n: f"images/{NAMES[n]}"))},
    )
    shutil.make_archive(tmp_path / "site/all", "zip", tmp_path / "site/set")
    locate(bucket).fs.put(f"{tmp_path}/site/", bucket, recursive=True)
    with web_server(tmp_path / "site") as site:
        places = [f"{top}/{name}" for top in (bucket, site) for name in ("all.zip", "set/c.csv", "set")]
        stores = [prepare(read_source(place), tmp_path / str(number)) for number, place in enumerate(places)]
    assert [read_back(store) for store in stores] == [list(CAPTIONS.items())] * 6


def test_classes_boxes_and_splits(tmp_path):
    table = [
        (NAMES[0], "a", "3.0", "[1, 2, 3, 4]", "Test"),
        (NAMES[1], "b", "", "", "val"),
        (NAMES[2], "c", "x", "", ""),
    ]
    source = write(
        tmp_path / "in",
        photos() | {"c.csv": delimited(table, ("image", "caption", "Class", "bbox", "split"))},
    )
    store = prepare(read_source(source), tmp_path / "store")
    found = {split: (record.label, record.box) for split in store.splits for record in store.split(split)}
    assert found == {"test": ("3", [1, 2, 3, 4]), "validation": (None, None), "train": ("x", None)}


def test_hugging_faces_folders_are_splits_even_where_names_repeat(tmp_path):
    files = {f"{split}/1.png": shade(number) for number, split in enumerate(("train", "test"))}
    files |= {
        f"{split}/metadata.csv": f"file_name,text\n1.png,{split}\n2.png,lost" for split in ("train", "test")
    }
    store = prepare(read_source(write(tmp_path / "in", files)), tmp_path / "store")
    assert (read_back(store), store.splits) == ([(0, ["train"]), (1, ["test"])], {"train": 1, "test": 1})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (
            {"c.csv": "image,caption_en,caption_zh\na.png,bird,鸟"},
            "caption_en and caption_zh could each.*--caption-column",
        ),
        ({"c.csv": "before,after,text\na.png,c.v2.png,bird"}, "before and after could each.*--image-column"),
        ({"c.csv": "image,caption\na.png,a bird, flying"}, "line 2, has 3 cells"),
        ({"c.csv": 'image,caption\na.png,"a bird\nc.v2.png,of 5"\n'}, "line 2, has a stray double quote"),
        ({"c.csv": "image,caption\na.png,très".encode("cp1252")}, "not UTF-8"),
        ({"c.csv": "image,caption,split\na.png,bird,later"}, "line 2, has split 'later'"),
        ({"c.csv": "image,caption\nb.png,bird"}, r"1 skipped: listed, but the photo is absent \(b.png\)"),
        ({"c.jsonl": '{"image": "a.png", "text": "a"}\n{"image": '}, "not valid JSON.*line 2"),
        ({"c.csv": delimited(rows()), "old.csv": delimited(rows())}, "Both c.csv and old.csv"),
        ({"c.csv": delimited(rows()), "a.txt": "bird"}, "Both c.csv and .txt files"),
        ({}, "it holds a.png.*\nLooked for photos with .txt"),
    ],
)
def test_what_is_ambiguous_or_unusable_is_named(tmp_path, files, message):
    with pytest.raises(RayganError, match=message):
        prepare(read_source(write(tmp_path / "in", photos() | files)), tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_flags_name_the_columns(tmp_path, run_command):
    write(tmp_path / "in", photos() | {"c.csv": "before,after,en,zh\na.png,c.v2.png,bird,鸟"})
    status, output, _ = run_command(
        "prepare", "in", "store", "--image-column", "After", "--caption-column", "en,zh"
    )
    assert status == 0
    assert "photos from 'after'; captions from 'en', 'zh'" in output
    assert "Skipped 2: no row names it" in output


FAULTS = st.sampled_from([None, "no photo", "cut short", "not a photo", "no caption", "blank caption"])


@given(st.lists(FAULTS, max_size=14), st.sampled_from(["txt", "csv", "jsonl", "token"]), st.randoms())
def test_every_caption_stays_with_its_photo(tmp_path_factory, faults, form, random):
    faults, files, table = [None, *faults], {}, []
    for number, fault in enumerate(faults):
        name = f"folder{number % 3}/{number // 3}.png"  # Each has namesakes in the other folders.
        if fault != "no photo":
            files[name] = {"cut short": shade(number)[:45], "not a photo": b"text"}.get(fault, shade(number))
        if fault != "no caption":
            table += [(name, " " if fault == "blank caption" else f"shade {number}")] * 2
    random.shuffle(table)
    files |= {
        "txt": {name.replace("png", "txt"): f"{text}\n" * 2 for name, text in table},
        "csv": {"c.csv": delimited(table)},
        "jsonl": {"c.jsonl": json_lines({"image": name, "caption": text} for name, text in table)},
        "token": {"c.token.txt": "".join(f"{name}#0\t{text}\n" for name, text in table)},
    }[form]
    store = prepare(read_source(write(tmp_path_factory.mktemp("in"), files)), tmp_path_factory.mktemp("out"))
    assert read_back(store) == [(n, [f"shade {n}"] * 2) for n, fault in enumerate(faults) if fault is None]
    assert len(store.skipped()) == len(faults) - faults.count(None) - faults.count("no photo") * (
        form == "txt"
    )


@given(
    st.lists(
        st.tuples(st.sampled_from([None, None, "train", "validation"]), st.integers(0, 60).map(str)),
        min_size=40,
    ),
    st.randoms(),
)
def test_made_splits_share_no_photo_and_ignore_order(photos, random):
    given, digests = zip(*photos, strict=True)
    splits = settle_splits(given, digests, [[]] * len(given))
    tested = {digest for digest, split in zip(digests, splits, strict=True) if split == "test"}
    assert all((split == "test") == (digest in tested) for digest, split in zip(digests, splits, strict=True))
    order = random.sample(range(len(photos)), len(photos))
    assert settle_splits([given[at] for at in order], [digests[at] for at in order], [[]] * len(given)) == [
        splits[at] for at in order
    ]


def test_missing_splits_are_made_and_copies_stay_together(tmp_path):
    files = {f"{copy}{number}.png": shade(number) for number in range(20) for copy in "ab"}
    files |= {name.replace("png", "txt"): name for name in files}
    store = prepare(read_source(write(tmp_path, files)), tmp_path / "store")
    assert store.splits == {"train": 32, "test": 4, "validation": 4}
    shades = [
        {opened(record.image).getpixel((0, 0)) for record in store.split(split)} for split in store.splits
    ]
    assert sum(map(len, shades)) == 20
    assert len(set(training_and_validation(store, 0.1)[0].classes)) == 16

    assert prepare(read_source(tmp_path), tmp_path / "store").fingerprint == store.fingerprint
    (tmp_path / "a1.txt").write_text("another caption")
    with pytest.raises(RayganError, match="the source has changed"):
        prepare(read_source(tmp_path), tmp_path / "store")


def test_an_archive_reaches_nothing_outside_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYGAN_CACHE", str(tmp_path / "deep/cache"))
    write(tmp_path, {"private.png": shade(5)})
    table = delimited([("a.png", "own"), (str(tmp_path / "private.png"), "named"), ("link.png", "linked")])
    with tarfile.open(tmp_path / "all.tar", "w") as archive:
        for name, content in {
            "a.png": shade(1),
            "c.csv": table.encode(),
            "../../../out": b"x",
            f"{tmp_path}/out": b"x",
        }.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private.png")
        archive.addfile(link)
    assert read_back(prepare(read_source(tmp_path / "all.tar"), tmp_path / "store")) == [(1, ["own"])]
    outside = {path.name for path in tmp_path.rglob("*") if "store" not in path.parts}
    assert outside == {"private.png", "all.tar", "deep", "cache"}


def test_an_archive_that_swells_or_is_cut_short_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.png", bytes(210_000_000))
    with pytest.raises(RayganError, match="over 100 times its size"):
        list(read_source(tmp_path / "all.zip"))
    (tmp_path / "cut.zip").write_bytes((tmp_path / "all.zip").read_bytes()[:5000])
    with pytest.raises(RayganError, match="damaged or cut short"):
        list(read_source(tmp_path / "cut.zip"))
