"""WebDataset shards: their fields, the ways to name them, and their damage."""

import json
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from raygan import RayganError
from raygan.data.prepare import prepare
from raygan.data.records import Skipped
from raygan.data.sources import read_source, refuse_absent
from raygan.files import locate
from tests.pictures import saved
from tests.sources import captions, parquet, read_back, records, shade, splits, tar, web_server, write


def either_format(number):
    kind = ("png", "bmp")[number % 2]
    return kind, saved(Image.new("RGB", (8, 8), (10 * number,) * 3), kind)


# Each gives the files of one sample.
FIELDS = {
    "img2dataset": lambda n, text: {
        f"{n:09}.png": shade(n),
        f"{n:09}.json": json.dumps({"url": "http://x.invalid/1.jpg", "caption": text, "status": "success"}),
        f"{n:09}.txt": text.replace(" ", "\n"),
    },
    "JSON alone": lambda n, text: {f"./x/{n}.json": json.dumps({"prompt": text}), f"./x/{n}.png": shade(n)},
    "names of their own": lambda n, text: {
        f"{n}.img": shade(n),
        f"{n}.cap": text,
        f"{n}.npy": b"\x93NUMPY\0",
    },
    "names with dots": lambda n, text: {
        f"{n}.input.png": shade(n),
        f"{n}.outputs.txt": text,
        f"{n}.cls": "3",
    },
    "keys with dots": lambda n, text: {f"cat.{n}.png": shade(n), f"cat.{n}.png.txt": text},
    "with a depth map": lambda n, text: {f"{n}.depth.png": shade(20), f"{n}.png": shade(n), f"{n}.txt": text},
    "mixed formats": lambda n, text: {f"{n}.{either_format(n)[0]}": either_format(n)[1], f"{n}.txt": text},
}


def shard(numbers, fields="img2dataset", mode="w"):
    return tar([file for n in numbers for file in FIELDS[fields](n, f"shade {n}").items()], mode)


def shades(numbers):
    return {number: [f"shade {number}"] for number in numbers}


@pytest.mark.parametrize("fields", FIELDS)
@given(st.permutations(range(12)), st.sets(st.integers(4, 11)), st.sets(st.integers(4, 11)))
@settings(max_examples=10)
def test_every_caption_stays_with_its_photo(tmp_path_factory, fields, order, no_photo, no_text):
    """Files are missing only from the later shards."""
    files = {}
    for part in range(3):
        members = []
        for number in (number for number in order if number // 4 == part):
            for name, content in FIELDS[fields](number, f"shade {number}").items():
                is_text = isinstance(content, str)
                members += [(name, content)] * (
                    number not in (no_text if is_text else no_photo) or "depth" in name
                )
        files[f"{part}.tar"] = tar(members)
    found = captions(write(tmp_path_factory.mktemp("shards"), files))
    assert found == {n: [] if n in no_text else [f"shade {n}"] for n in range(12) if n not in no_photo}


def test_shards_by_folder_glob_or_range_here_or_at_a_url(tmp_path, bucket, monkeypatch):
    monkeypatch.setenv("RAYGAN_CACHE", str(tmp_path / "cache"))
    files = {f"set/0{part}.tar": shard([part, part + 3]) for part in range(3)}
    files["set/00.parquet"] = parquet({"url": ["http://x.invalid/1.jpg"], "caption": ["lost"]})
    site = write(tmp_path / "site", files | {"set/00_stats.json": '{"count": 2}'})
    locate(bucket).fs.put(f"{site}/", bucket, recursive=True)
    with web_server(site) as address:
        for top in (site, bucket, address):
            assert captions(f"{top}/set") == captions(f"{top}/set/*.tar") == shades(range(6))
            assert captions(f"{top}/set/{{01..02}}.tar") == shades([1, 2, 4, 5])
            items = read_source(f"{top}/set/00.tar")
            assert next(items).captions == ["shade 0"]
            assert not any(names for _, _, names in os.walk(tmp_path / "cache"))
            items.close()
            with pytest.raises(RayganError, match=r"03\.tar does not exist"):
                refuse_absent(f"{top}/set/{{00..03}}.tar")
        store = prepare(read_source(f"{address}/set/{{00..02}}.tar"), tmp_path / "store")
    assert (dict(read_back(store)), store.skipped()) == (shades(range(6)), [])


@pytest.mark.parametrize(
    "files",
    [
        {
            "cc-train-0.tgz": shard([0], mode="w:gz"),
            "cc-validation-0.tar": shard([1]),
            "cc-test-0.tar": shard([2]),
        },
        {
            "train/0.tar": shard([0]),
            "val/0.tar": shard([1]),
            "test/0.tar": shard([2]),
            "teaser.png": shade(9),
        },
        {
            "0.tar": shard([0, 1, 2]),
            "train.txt": "000000000",
            "val.txt": "000000001.png",
            "test.txt": "000000002",
        },
    ],
)
def test_the_shards_own_split(tmp_path, files):
    assert splits(write(tmp_path, files)) == {0: "train", 1: "validation", 2: "test"}


def test_a_split_that_only_a_late_sample_states(tmp_path):
    members = {
        f"{n}.{field}": content for n in range(60) for field, content in (("png", shade(0)), ("txt", "a"))
    }
    write(tmp_path, {"0.tar": tar(members | {"59.json": '{"split": "test"}'})})
    assert [item.split for item in read_source(tmp_path)] == [None] * 59 + ["test"]


def test_flags_name_the_fields(tmp_path):
    members = {"1.before.png": shade(1), "1.after.png": shade(2), "1.json": '{"en": "a bird", "zh": "鸟"}'}
    write(tmp_path, {"0.tar": tar(members)})
    with pytest.raises(RayganError, match=r"before\.png and after\.png could each.*--image-column"):
        records(tmp_path)
    assert captions(tmp_path, image_column="after", caption_column="zh") == {2: ["鸟"]}
    assert captions(tmp_path, image_column="before.png", caption_column="json.en") == {1: ["a bird"]}


def test_an_unusable_sample_is_named(tmp_path):
    members = {"0.png": shade(0), "0.txt": "a", "1.png": shade(1), "1.txt": b"tr\xe8s", "2.txt": "lost"}
    assert list(read_source(write(tmp_path, {"s.tar": tar(members)})))[1:] == [
        Skipped("s.tar/1", "the caption file is not UTF-8"),
        Skipped("s.tar/2", "the sample has no photo in 'png'"),
    ]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        *((shard([1, 2])[:end], "1.tar is damaged or cut short") for end in (0, 530, 3072, 3100)),
        (shard([1]) + shard([2]), "1.tar is damaged"),
        (tar({"1.png": shade(1), "2.png": shade(2), "1.txt": "a"}), "sample 1 do not lie together"),
        (tar({"1.png": shade(1), "1.txt": "a", "test.txt": "1"}), "holds test, which looks like a split"),
    ],
    ids=range(7),
)
def test_a_shard_that_would_lose_samples_is_refused(tmp_path, second, message):
    with pytest.raises(RayganError, match=message):
        records(write(tmp_path, {"0.tar": shard([0]), "1.tar": second}))
