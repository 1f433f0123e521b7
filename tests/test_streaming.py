"""Stores that are larger than a disk: the cache, what a node fetches, and what starting a run reads."""

import dataclasses
import functools
import http.server
import json
import shutil
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from raygan import RayganError
from raygan.data import summaries
from raygan.data.cache import BUCKETS, Cache
from raygan.data.loader import Share
from raygan.data.prepare import prepare
from raygan.data.records import Record
from raygan.data.split import Split
from raygan.data.store import Store
from raygan.data.subsets import training_and_validation
from raygan.data.tokenizers import commonest_words
from raygan.environment import worker_environment
from raygan.files import copy_tree, locate
from tests.pictures import noise_picture, saved
from tests.test_batches import series
from tests.test_learning_the_data import photo, planned
from tests.training import final_state, train_here

assert_equal = functools.partial(torch.testing.assert_close, rtol=0, atol=0)


def use_cache(monkeypatch, folder, size="1GB"):
    monkeypatch.setenv("RAYGAN_CACHE", str(folder))
    monkeypatch.setenv("RAYGAN_CACHE_SIZE", str(size))


def entries(folder):
    return list(folder.glob("stores/*/*"))


def bytes_in(folder):
    return sum(file.stat().st_size for file in entries(folder))


def copied(store, location):
    copy_tree(store.path, locate(location))
    return Store(location)


def as_version_1(store, folder):
    shutil.copytree(store.path, folder, ignore=shutil.ignore_patterns("index"))
    manifest = json.loads((folder / "manifest.json").read_text()) | {"format_version": 1}
    del manifest["checksum"], manifest["boxes"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return Store(folder)


@pytest.fixture(scope="module")
def large_store(tmp_path_factory):
    """Two shards, with an id in each caption. It keeps only a sample of them, as a far larger store would."""
    records = [
        Record(str(n), "train" if n else "test", photo(n, 40), [f"a kind{n % 50} bird id{n}"], str(n % 50))
        for n in range(1100)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summaries, "SAMPLE_PHOTOS", 20)
        return prepare(records, tmp_path_factory.mktemp("large"))


@given(st.integers(0, 400_000), st.lists(st.integers(0, 15_000), max_size=60))
def test_threads_get_the_right_bytes_from_a_cache_that_keeps_to_its_size(tmp_path_factory, size, lengths):
    folder = tmp_path_factory.mktemp("cache")

    def is_right(length):
        content = np.random.default_rng(length).bytes(length)
        return Cache().get(str(length), lambda: content) == content

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(4) as threads:
        use_cache(patch, folder, size)
        assert all(threads.map(is_right, lengths * 2))
    assert bytes_in(folder) <= size


def test_the_cache_keeps_what_is_in_use_and_fetches_a_torn_entry_again(tmp_path, monkeypatch):
    use_cache(monkeypatch, tmp_path, BUCKETS * 10 * 4096)
    cache, fetches = Cache(), Counter()

    def get(key):
        return cache.get(key, lambda: fetches.update([key]) or key.encode())

    for key in [*(key for number in range(500) for key in ("used", str(number))), "0"]:
        get(key)
    assert (fetches["used"], fetches["0"]) == (1, 2)
    for file in entries(tmp_path):
        file.write_bytes(file.read_bytes()[:-1])
    assert (get("used"), fetches["used"]) == (b"used", 2)


def test_the_cache_size_reaches_workers_and_a_bad_one_is_named(store, monkeypatch):
    monkeypatch.setenv("RAYGAN_CACHE_SIZE", "plenty")
    assert worker_environment(on_gpu=True)["RAYGAN_CACHE_SIZE"] == "plenty"
    with pytest.raises(RayganError, match="RAYGAN_CACHE_SIZE=plenty is not a size"):
        store.split("train")


def test_each_node_fetches_its_own_photos_alone_and_gets_the_same_batches(
    store, bucket, tmp_path, monkeypatch
):
    remote, here, fetched = copied(store, f"{bucket}/store"), series(store), []
    photos = {record.image for record in store.split("train")}
    for rank in range(2):
        use_cache(monkeypatch, tmp_path / str(rank))
        share = Share(series(remote), range(1, 4), 2, range(rank, 2, 2))
        assert_equal(list(share.loader(0)), [here[2 * step + rank] for step in range(1, 4)])
        fetched.append({file.read_bytes()[4:] for file in entries(tmp_path / str(rank))} & photos)
    assert [len(own) for own in (*fetched, fetched[0] | fetched[1])] == [12, 12, 24]


def test_loader_processes_stream_the_same_batches_in_order(store, bucket):
    share, here = Share(series(copied(store, f"{bucket}/store")), range(5), 1, range(1)), series(store)
    assert_equal(list(share.loader(2)), [here[index] for index in range(5)])


def test_a_store_of_ten_caches_trains_and_resumes_as_a_local_one_does(store, tmp_path, monkeypatch):
    """With swift, whose layouts are streamed too."""
    noisy = [
        dataclasses.replace(record, image=saved(noise_picture(150, 150 + number)))
        for number, record in enumerate([*store.split("train"), *store.split("test")])
    ]
    local, place = prepare(noisy, tmp_path / "store"), f"memory://{uuid.uuid4()}"
    size = sum(len(record.image) for record in noisy) // 10
    use_cache(monkeypatch, tmp_path, size)
    remote, changes = copied(local, f"{place}/store"), {"last_phase": "layout", "validation.samples": 0}
    train_here(remote, f"{place}/run", changes, "swift", lambda at: (at.phase, at.step) == ("layout", 1))
    streamed = train_here(remote, f"{place}/run", changes, "swift")
    assert 0 < bytes_in(tmp_path) <= size
    assert_equal(final_state(streamed), final_state(train_here(local, tmp_path / "run", changes, "swift")))


def test_a_web_server_that_ignores_ranges_gives_the_same_photos(store):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=store.path.path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert list(Store(f"http://127.0.0.1:{server.server_port}/").split("test")) == list(
                store.split("test")
            )
        finally:
            server.shutdown()


@pytest.mark.parametrize("name", ["shards/test-00000.parquet", "index/test-00000.parquet"])
@pytest.mark.parametrize("damage", ["missing", "cut", "zeroed"])
@pytest.mark.parametrize("protocol", ["file", "memory"])
def test_a_damaged_file_is_named_and_is_read_once_mended(store, tmp_path, name, damage, protocol):
    copy, content = copied(store, f"{protocol}://{tmp_path}"), (store.path / name).read_bytes()
    file = copy.path / name
    file.write_bytes(content[:300] if damage == "cut" else bytes(len(content) - 8) + content[-8:])
    if damage == "missing":
        file.unlink()
    with pytest.raises(RayganError, match=f"{name} is missing or damaged"):
        copy.split("test")[1]
    file.write_bytes(content)
    assert copy.split("test")[1] == store.split("test")[1]


def test_a_store_without_an_index_gives_the_same_hold_out_and_batches(large_store, tmp_path):
    old = copied(as_version_1(large_store, tmp_path / "old"), f"memory://{uuid.uuid4()}")
    for own, other in zip(*(training_and_validation(each, 0.1) for each in (large_store, old)), strict=True):
        assert_equal((own.rows, own.classes), (other.rows, other.classes))
    assert_equal(series(old, batch_size=64)[3], series(large_store, batch_size=64)[3])
    assert not old.has_boxes


def test_starting_a_run_scans_no_split_and_leaves_ids_out_of_the_vocabulary(
    large_store, tmp_path, monkeypatch
):
    monkeypatch.setattr(Split, "columns", lambda *_: pytest.fail("A split was scanned"))
    run = train_here(large_store, tmp_path, {"max_steps": 1, "data.max_vocabulary": 100}, "gan-cls")
    assert set(run.record.vocabulary) == {"a", "bird", *(f"kind{n}" for n in range(50))}
    assert len((tmp_path / "trained-photos.txt").read_text().split()) == 2 * run.record.data.training_photos
    with pytest.raises(RayganError, match="needs a box"):
        train_here(large_store, tmp_path / "boxed", recipe="gawwn")


def test_a_large_set_s_vocabulary_lacks_the_words_of_held_out_classes(large_store, tmp_path):
    run = planned(large_store.path, tmp_path, {"data.hold_out": "classes", "data.validation_share": 0.1})
    assert sum(word.startswith("kind") for word in run.record.vocabulary) == 45


def test_captions_that_are_only_ids_are_refused(tmp_path):
    store = prepare([Record(str(n), "train", photo(n), [f"id{n}"]) for n in range(9)], tmp_path / "store")
    with pytest.raises(RayganError, match="over 4 different words"):
        planned(store.path, tmp_path / "run", {"data.max_vocabulary": 4})


@given(st.dictionaries(st.text("abc", min_size=1), st.integers(1, 5)), st.integers(1, 8))
def test_a_vocabulary_is_bounded_and_has_only_words_commoner_than_those_left_out(counts, most):
    kept = commonest_words(Counter(counts), most)
    rivals = {word: sum(other >= count for other in counts.values()) for word, count in counts.items()}
    assert len(kept) <= most
    assert kept == sorted(word for word in counts if rivals[word] <= most)
