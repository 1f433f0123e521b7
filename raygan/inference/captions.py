"""Telling a user what a model understands: example captions, its words, and how it reads a caption."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rapidfuzz import process
from rapidfuzz.distance import OSA

from raygan.data.tokenizers import split_words

EXAMPLES = 6
_LONGEST_EXAMPLE = 300  # Characters.
_NEAREST_WORDS, _LEAST_SIMILARITY = 3, 0.6
# Nearly every English caption has some, so they say nothing about the picture.
FUNCTION_WORDS = frozenset(
    split_words(
        "a an the this that these those some its it his her their my your s is are was were be has have had "
        "and or but of on in at to by for from with as into over under near very"
    )
)


def typical_captions(photos: Iterable[Sequence[str]]) -> list[str]:
    """From some photos' captions. Each has the commonest words that those before it have not shown."""
    uses, candidates = Counter[str](), dict[str, set[str]]()
    for captions in photos:
        words = {" ".join(caption.split()): set(split_words(caption)) for caption in captions}
        uses.update(set[str]().union(*words.values()))
        candidates |= {text: own for text, own in words.items() if own and len(text) <= _LONGEST_EXAMPLE}
    chosen: list[str] = []
    while candidates and len(chosen) < EXAMPLES:
        chosen.append(max(candidates, key=lambda text: _mean_use(candidates[text], uses)))
        for word in candidates.pop(chosen[-1]):
            del uses[word]
    return chosen


def _mean_use(words: set[str], uses: Counter[str]) -> float:
    return sum(uses[word] for word in words) / len(words)


def nearest_words(word: str, known: Sequence[str]) -> list[str]:
    """By spelling, nearest first."""
    found = process.extract(
        word, known, scorer=OSA.normalized_similarity, limit=None, score_cutoff=_LEAST_SIMILARITY
    )
    return [near for near, _, _ in found if near not in FUNCTION_WORDS][:_NEAREST_WORDS]
