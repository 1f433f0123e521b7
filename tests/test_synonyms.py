"""Reading any English word as one that the model has learned."""

import collections

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from raygan.data.tokenizers import SynonymTokenizer, WordTokenizer, count_words
from raygan.settings import PretrainedSettings
from raygan.training.synonyms import find_synonyms, nearest_words

VOCABULARY = ["bird", "maroon", "red", "soft", "yellow", "鳥"]
SYNONYMS = {"bird": "birds songbird", "red": "crimson maroon", "yellow": "", "soft": "", "": "sofa"}
TOKENIZER = SynonymTokenizer(VOCABULARY, SYNONYMS)


@pytest.mark.parametrize(
    ("caption", "read", "unknown"),
    [
        ("Crimson songbird 鳥", "red bird 鳥", []),
        ("maroon birds", "red bird", []),
        ("yelow brid, crimsn", "yellow bird red", []),
        ("a red sofa, xqzzy 🐦", "red", ["a", "sofa", "xqzzy", "🐦"]),
    ],
)
def test_a_word_is_read_as_its_synonym_its_correction_or_not_at_all(caption, read, unknown):
    assert TOKENIZER.encode(caption) == WordTokenizer(VOCABULARY).encode(read)
    assert TOKENIZER.unknown(caption) == unknown
    assert set(TOKENIZER.replaced(caption).values()) <= set(read.split())


@given(st.lists(st.sampled_from(["bird", "red", "soft", "yellow", "鳥"])))
def test_common_training_words_are_read_as_they_are(words):
    caption = " ".join(words)
    assert (TOKENIZER.encode(caption), TOKENIZER.replaced(caption)) == (
        WordTokenizer(VOCABULARY).encode(caption),
        {},
    )


def test_words_go_to_the_nearest_common_word_if_one_is_near():
    words = [
        "red",
        "blue",
        "crimson",
        "navy",
        "azure",
        "toaster",
        "sofa",
        *(f"w{number}" for number in range(999)),
    ]
    vectors = torch.randn(len(words), 400)
    vectors[2:5] = vectors[[0, 1, 1]] + vectors[2:5] / 2
    counts = collections.Counter(red=90, blue=60, crimson=2, toaster=1)
    found = nearest_words(words, vectors, counts, rare=5, learned={"navy"})
    assert (found["red"], found["blue"]) == ("crimson", "azure")
    assert {"sofa", "toaster", "navy"}.intersection(found[""].split()) == {"sofa"}


def test_a_colours_name_that_clip_misplaces_goes_to_the_nearest_common_colour():
    words = ["red", "blue", "this", "garnet", "lapis", *(f"other{number}" for number in range(1000))]
    vectors = torch.randn(len(words), 400, generator=torch.Generator().manual_seed(0))
    vectors[3] = vectors[2]
    found = nearest_words(words, vectors, collections.Counter(red=9, blue=9, this=9), rare=5, learned=())
    assert (found["red"], found["blue"], found["this"]) == ("garnet", "lapis", "")


def test_captions_in_another_language_get_none_and_need_no_clip():
    captions = ["ein roter Vogel mit schwarzen Flügeln", "un oiseau rouge aux ailes noires", "赤い鳥"]
    assert (
        find_synonyms(count_words(captions), 3, (), PretrainedSettings(clip="absent.safetensors"), print)
        == {}
    )
