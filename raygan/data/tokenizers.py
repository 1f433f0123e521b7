"""Turning captions into token ids."""

import functools
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import regex
from rapidfuzz import process
from rapidfuzz.distance import OSA

PADDING = 0
# Scripts that are written without spaces give one word for each character.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(
    rf"[{_UNSPACED}]\p{{M}}*|[[\p{{L}}\p{{N}}]--[{_UNSPACED}]][[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]*",
    regex.V1,
)
# Emoji, signs, and the punctuation that stands for a word. \X keeps a flag or a joined emoji whole.
_SYMBOL = regex.compile(r"(?=[\p{S}\p{Extended_Pictographic}\p{Co}\p{Cn}#%&@§‰])\X")
_CORRECTABLE, _LONG_WORD = regex.compile("[a-z]{3,}"), 8
# For each common training word, the words that are read as it, with spaces between. Under "" are the
# English words that are near none, and that are therefore no misspellings either.
Synonyms = Mapping[str, str]


def split_words(caption: str) -> list[str]:
    return _WORD.findall(_normalized(caption))


def count_words(captions: Iterable[str]) -> Counter[str]:
    return Counter(word for caption in captions for word in split_words(caption))


def commonest_words(counts: Counter[str], most: int) -> list[str]:
    """At most that many, sorted. Words that tie at the cut are all left out, as ids that occur once are."""
    cut = counts.most_common(most + 1)[-1][1] if len(counts) > most else 0
    return sorted(word for word, count in counts.items() if count > cut)


def _normalized(caption: str) -> str:
    return unicodedata.normalize("NFKC", caption).lower()


def has_word(caption: str) -> bool:
    return any(character.isalnum() for character in caption)


class Tokenizer(ABC):
    """Ids start at 1, since 0 pads. All that a model saves of it is `vocabulary`."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = list(vocabulary)

    @classmethod
    def learn_vocabulary(cls, captions: Iterable[str]) -> list[str]:
        """A pretrained tokenizer learns none."""
        return []

    @abstractmethod
    def encode(self, caption: str) -> list[int]: ...

    def unknown(self, caption: str) -> list[str]:
        """The words and symbols that `encode` leaves out, in order."""
        return []

    def replaced(self, caption: str) -> dict[str, str]:
        """The words that `encode` reads as others, each with that other."""
        return {}

    def decode(self, token: int) -> str:
        return self.vocabulary[token - 1]


class WordTokenizer(Tokenizer):
    """One id for each word of the training captions."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__(vocabulary)
        self._indices = {word: index for index, word in enumerate(self.vocabulary, start=1)}

    @classmethod
    def learn_vocabulary(cls, captions: Iterable[str]) -> list[str]:
        return sorted(count_words(captions))

    def encode(self, caption: str) -> list[int]:
        return [
            self._indices[word] for word in map(self._read, split_words(caption)) if word in self._indices
        ]

    def unknown(self, caption: str) -> list[str]:
        text = _normalized(caption)
        found = sorted([*_WORD.finditer(text), *_SYMBOL.finditer(text)], key=lambda match: match.start())
        return list(dict.fromkeys(match[0] for match in found if self._read(match[0]) not in self._indices))

    def _read(self, word: str) -> str:
        return word


class SynonymTokenizer(WordTokenizer):
    """Reads any English word, or a misspelling of one, as the training word that is nearest in meaning."""

    def __init__(self, vocabulary: Sequence[str], synonyms: Synonyms) -> None:
        super().__init__(vocabulary)
        self._meanings = {word: known for known, words in synonyms.items() for word in words.split()}
        # Commonest first, since a tie goes to the first.
        self._spellings = [*filter(None, synonyms), *filter(self._meanings.get, self._meanings)]

    def replaced(self, caption: str) -> dict[str, str]:
        return {word: known for word in split_words(caption) if (known := self._read(word)) not in (word, "")}

    def _read(self, word: str) -> str:
        if word not in self._meanings and word not in self._indices and _CORRECTABLE.fullmatch(word):
            most_slips = 1 + (len(word) >= _LONG_WORD)
            nearest = process.extractOne(word, self._spellings, scorer=OSA.distance, score_cutoff=most_slips)
            word = nearest[0] if nearest else word
        return self._meanings.get(word, word)


class ClipTokenizer(Tokenizer):
    """CLIP's byte-pair encoding, which spells any text. Each id is CLIP's plus one."""

    START, END = 49406, 49407  # CLIP's own ids, which the encoder puts around a caption.
    MAX_TOKENS = 75  # With those two, CLIP's whole context.
    _MAX_CACHED_WORDS = 50_000

    def encode(self, caption: str) -> list[int]:
        if len(_byte_pairs().cache) > self._MAX_CACHED_WORDS:  # Or a server would keep every word for good.
            _byte_pairs.cache_clear()
        return [token + 1 for token in _byte_pairs().encode(caption)[: self.MAX_TOKENS]]

    def unknown(self, caption: str) -> list[str]:
        cut = _byte_pairs().encode(caption)[self.MAX_TOKENS :]
        return list(dict.fromkeys(_byte_pairs().decode(cut, stop_at_eos=False).split()))

    def decode(self, token: int) -> str:
        return _byte_pairs().decode([token - 1]).strip()


@functools.cache
def _byte_pairs() -> Any:
    from open_clip.tokenizer import SimpleTokenizer  # It takes seconds to import.

    return SimpleTokenizer()
