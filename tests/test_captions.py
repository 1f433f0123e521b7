"""What a model tells its users about the captions that it understands."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import raygan
from raygan.data.tokenizers import WordTokenizer
from raygan.inference.captions import EXAMPLES, typical_captions
from raygan.inference.requests import RequestBuilder
from tests.serving import api_here
from tests.training import copy_of

WORDS = ["a", "bird", "on", "red", "wings", "yellow"]
BUILDER = RequestBuilder("swift", WordTokenizer(WORDS), 64, True, True, False, ["a red bird"], WORDS)


def test_examples_have_common_words_and_differ():
    photos = [["a red bird", "Jane Doe's canary"], ["a red  bird"], ["a red bird too"], *[["blue wings"]] * 2]
    assert typical_captions(photos)[:2] == ["a red bird", "blue wings"]


@given(st.lists(st.lists(st.text("ab ?", max_size=8), max_size=3), max_size=8))
def test_examples_are_distinct_captions_with_words(photos):
    usable = {" ".join(caption.split()) for captions in photos for caption in captions if caption.strip(" ?")}
    chosen = typical_captions(photos)
    assert len(set(chosen)) == len(chosen) == min(EXAMPLES, len(usable))
    assert set(chosen) <= usable


def test_a_trained_model_has_examples_from_its_data_and_an_older_one_serves_without(
    finished_run, store, tmp_path
):
    captions = {caption for captions in store.split("train").column("captions") for caption in captions}
    guide = api_here(finished_run.folder).get("/v1/captions/generations").json()
    assert len(guide["examples"]) == EXAMPLES
    assert set(guide["examples"]) <= captions

    file = copy_of(finished_run, tmp_path / "run") / "model/model.json"
    card = json.loads(file.read_text())
    del card["examples"]
    file.write_text(json.dumps(card))
    assert api_here(file.parent).get("/v1/captions/edits").json() == {
        "examples": [],
        "words": card["vocabulary"],
    }


def test_the_ready_model_knows_every_word_of_its_examples():
    builder = raygan.load("pretrained:birds").builder
    assert [builder.reading(example) for example in builder.examples] == [(None, [], {}, {})] * EXAMPLES


@pytest.mark.parametrize(
    ("caption", "problem"),
    [
        ("a cat on a sofa", "knows only 'a', 'on'"),
        ("yelow wing", "nearest that it knows: 'yellow', 'wings'."),
        ("zzz", "such as 'a red bird'"),
        ("bird " * 500, "2,500 characters"),
        ("", "empty"),
    ],
)
def test_a_caption_that_no_picture_could_follow_is_a_problem(caption, problem):
    assert problem in BUILDER.reading(caption).problem


def test_a_reading_has_the_nearest_words():
    reading = BUILDER.reading("a yelow bird on a sofa")
    assert reading == (None, ["yelow", "sofa"], {"yelow": ["yellow"], "sofa": []}, {})
