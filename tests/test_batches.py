from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from raygan.data.batches import MicroBatches
from raygan.data.crops import Crop, Decoded
from raygan.data.prepare import prepare
from raygan.data.records import Record
from raygan.data.subsets import training_and_validation, whole
from raygan.data.tokenizers import WordTokenizer, split_words
from raygan.recipes import resolve
from tests.pictures import noise_picture, saved


def tokenizer_of(captions):
    return WordTokenizer(WordTokenizer.learn_vocabulary(captions))


def series(store, seed=0, batch_size=4, words=18, image_size=16, second_captions=False):
    subset = whole(store.split("train"))
    vocabulary = tokenizer_of(subset.captions())
    return MicroBatches(
        subset,
        vocabulary,
        seed=seed,
        phase="synthesis",
        batch_size=batch_size,
        image_size=image_size,
        settings=resolve("dm-gan", "tiny", {"data.words": words}).data,
        second_captions=second_captions,
    )


@given(st.integers(0, 2**32 - 1), st.integers(0, 10**7), st.integers(0, 10**7))
def test_a_batch_depends_only_on_the_seed_and_its_index(store, seed, index, earlier):
    used = series(store, seed)
    used[earlier]
    torch.testing.assert_close(used[index], series(store, seed)[index], rtol=0, atol=0)
    assert not torch.equal(used[index].pixels, series(store, seed + 1)[index].pixels)
    assert used[index].seed != used[index + 1].seed


def test_keeping_photos_decoded_changes_no_batch(store, monkeypatch):
    keeping = series(store)
    monkeypatch.setattr("raygan.data.batches.KEPT_BYTES", 10_000)
    reading = series(store)
    for index in range(store.splits["train"]):
        torch.testing.assert_close(keeping[index], reading[index], rtol=0, atol=0)
    assert len(reading._kept) < len(keeping._kept) == store.splits["train"]


@given(st.integers(2, 100))
def test_each_epoch_shows_every_photo_once_and_a_small_set_wraps(store, batch_size):
    photos, batches = store.splits["train"], series(store, batch_size=batch_size)
    classes = torch.cat([batches[index].classes for index in range(-(-2 * photos // batch_size))]).tolist()
    assert Counter(classes[:photos]) == Counter(classes[photos : 2 * photos]) == Counter(range(photos))
    assert classes[:photos] != classes[photos : 2 * photos]


@given(st.integers(1, 384), st.integers(1, 384), st.sampled_from(["PNG", "JPEG"]))
def test_any_shape_of_photo_gives_a_crop(tmp_path_factory, width, height, image_format):
    record = Record("photo", "train", saved(noise_picture(width, height), image_format), ["a"])
    assert series(prepare([record], tmp_path_factory.mktemp("out")))[0].pixels.shape == (4, 16, 16, 3)


def test_a_crop_is_a_window_of_the_photo_flipped_or_not(tmp_path):
    photo = noise_picture(76, 90)
    store = prepare([Record("photo", "train", saved(photo), ["a"])], tmp_path)
    pixels = np.asarray(photo)
    windows = {
        pixels[top : top + 64, left : left + 64][:, ::flip].tobytes(): (top, left, flip)
        for top in range(27)
        for left in range(13)
        for flip in (1, -1)
    }
    crops = series(store, batch_size=200, image_size=64)[0].pixels
    tops, lefts, flips = zip(*(windows[crop.numpy().tobytes()] for crop in crops), strict=True)
    assert (min(tops), max(tops), min(lefts), max(lefts), set(flips)) == (0, 26, 0, 12, {1, -1})


def test_a_long_caption_keeps_its_order_and_in_time_every_word(tmp_path):
    store = prepare([Record("photo", "train", saved(noise_picture(20, 20)), ["a b c d e f g h"])], tmp_path)
    tokens = series(store, batch_size=30, words=5)[0].tokens
    assert (tokens.diff() == 1).all()
    assert tokens.unique().tolist() == list(range(1, 9))


@pytest.mark.parametrize(("classes", "by_class"), [(20, True), (4, False), (1, False)])
def test_classes_are_held_out_on_request_where_there_are_enough(tmp_path, classes, by_class):
    records = [
        Record(
            str(n),
            "train" if n < 60 else "test",
            saved(noise_picture(8 + n, 8)),
            ["a"],
            label=str(n % classes),
        )
        for n in range(61)
    ]
    store = prepare(records, tmp_path)
    training, validation = training_and_validation(store, 0.1, "classes")
    assert sorted([*training.rows, *validation.rows]) == list(range(60))
    assert len(validation) == 6
    assert set(training.rows % classes).isdisjoint(validation.rows % classes) == by_class
    assert len(training_and_validation(store, 0)[1]) == 0


@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("A Red-winged bird,  singing.", ["a", "red", "winged", "bird", "singing"]),
        ("this\ufffd\ufffdbird", ["this", "bird"]),
        ("cafe\u0301 café", ["café", "café"]),
        ("一只red鸟", ["一", "只", "red", "鸟"]),
        ("लाल पक्षी", ["लाल", "पक्षी"]),
        (" ... ", []),
    ],
)
def test_words(caption, words):
    assert split_words(caption) == words


@given(st.text(), st.text())
def test_every_word_is_either_encoded_or_reported(known, caption):
    vocabulary = tokenizer_of([known])
    encoded = {vocabulary.decode(index) for index in vocabulary.encode(caption)}
    assert encoded | set(vocabulary.unknown(caption)) >= set(split_words(caption))
    assert encoded.isdisjoint(vocabulary.unknown(caption))


def test_the_second_caption_is_another_of_the_same_photo(store):
    batch = series(store, batch_size=40, second_captions=True)[0]
    vocabulary = tokenizer_of(whole(store.split("train")).captions())
    for first, second, number in zip(batch.tokens, batch.second_tokens, batch.classes, strict=True):
        own = [vocabulary.encode(caption) for caption in store.split("train")[int(number)].captions]
        assert not first.equal(second)
        assert first[first > 0].tolist() in own
        assert second[second > 0].tolist() in own


@given(st.integers(60, 200), st.integers(60, 200), st.integers(0, 1000))
def test_a_box_follows_its_subject_through_the_crop_and_the_flip(width, height, seed):
    photo, box = Image.new("RGB", (width, height)), (width // 3, height // 4, width // 4, height // 2)
    photo.paste("white", (box[0], box[1], box[0] + box[2], box[1] + box[3]))
    crop = Crop.random(Decoded.of(saved(photo), 64, 76 / 64), np.random.default_rng(seed))
    found = crop.photo.convert("L").point(lambda value: value > 127).getbbox()
    left, top, across, down = (64 * share for share in crop.box(box))
    if found:
        assert found == pytest.approx((left, top, left + across, top + down), abs=1.01)
    else:
        assert min(across, down) <= 1.01
