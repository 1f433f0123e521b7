"""Rewording an instruction, such as "make the red wings blue", as a description of the result."""

import re

from raygan.data.colour_words import CLAUSE_WORDS, COLOURS, CONJUNCTIONS, SKIPPED_WORDS
from raygan.data.tokenizers import Tokenizer, split_words
from raygan.errors import RayganError

# The editor would do the opposite of what these ask, or do it to the wrong thing.
_REFUSED = frozenset(split_words("no not don dont never without except keep leave background left right"))
# Each word has a letter, so that a pattern can match phrases. A noun is N, and a colour C.
_LETTERS = {
    "f": {"from"},
    "o": {"on", "in", "against", "beside", "near", "under"},
    "a": {"a", "an"},
    ",": {","},
    "&": CONJUNCTIONS,
    "|": CLAUSE_WORDS,
    "-": SKIPPED_WORDS,
}
_COLOURS = r"C(?:[-&,]*C)*"
_DROPPED = (
    re.compile(rf"(f-*{_COLOURS})-+C"),  # "from green to red"
    re.compile(r"(oa[-C&]*N+)"),  # "on a green branch"
    re.compile(rf"({_COLOURS})N+-*{_COLOURS}(?=-*(?:$|[&,|]))"),  # "the red wings blue"
)
_COLOUR_LAST = re.compile(r"N+C(?:[,&]?N+C)+")  # "wings red head blue"


def as_description(caption: str, tokenizer: Tokenizer) -> str:
    """Only the words that the recolouring editor reads."""
    words = [word for clause in caption.split(",") for word in (*split_words(clause), ",")][:-1]
    if refused := next((word for word in words if word in _REFUSED), None):
        raise RayganError(
            f"This model's editor cannot follow {refused!r}. Name only the subject's parts that "
            "should change, as in 'red wings and a blue head', or mark them with a mask."
        )
    letters = "".join(_letter(word, tokenizer) for word in words)
    if "C" not in letters:
        raise RayganError(
            f"This model's editor recolours, and it knows no colour in {caption!r}. "
            "Name one, as in 'make it red'."
        )
    if _COLOUR_LAST.fullmatch(letters.replace("-", "")):
        pairs = (f"{word} and" if letter == "C" else word for word, letter in _read(words, letters))
        return " ".join(pairs).removesuffix(" and")
    for pattern in _DROPPED:
        shorter = pattern.sub(_blanked, letters)
        letters = shorter if "C" in shorter else letters
    return " ".join(word for word, _ in _read(words, letters))


def _letter(word: str, tokenizer: Tokenizer) -> str:
    if listed := next((letter for letter, own in _LETTERS.items() if word in own), None):
        return listed
    return "N" if COLOURS.keys().isdisjoint(map(tokenizer.decode, tokenizer.encode(word))) else "C"


def _blanked(match: re.Match[str]) -> str:
    """With its first group's words skipped."""
    return "-" * len(match[1]) + match[0][len(match[1]) :]


def _read(words: list[str], letters: str) -> list[tuple[str, str]]:
    return [(word, letter) for word, letter in zip(words, letters, strict=True) if letter in "NC&|"]
