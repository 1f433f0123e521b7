"""Requests for pictures, and checking them. This needs none of the model's weights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raygan.data.tokenizers import PADDING, Synonyms, Tokenizer
from raygan.errors import RayganError
from raygan.inference.captions import FUNCTION_WORDS, nearest_words
from raygan.inference.instructions import as_description
from raygan.inference.truncation import check_truncation
from raygan.seeds import MAX_SEED

Box = tuple[float, float, float, float]  # Left, top, width and height, as fractions of the side.
MAX_CAPTION_CHARACTERS = 2000
# Roughly where a bird lies in the papers' crops.
USUAL_BOX = (0.1, 0.18, 0.8, 0.66)
SMALLEST_BOX_SIDE = 0.05
_MOST_WORDS_LOOKED_UP = 8


class PictureRequest(NamedTuple):
    """All that one picture depends on, besides the model."""

    tokens: list[int]
    seed: int
    box: Box = USUAL_BOX
    photo: NDArray[np.uint8] | None = None  # [size, size, 3]
    truncation: float | None = None
    subject: NDArray[np.float32] | None = None  # The finder's maps of the photo.


class Reading(NamedTuple):
    """How a model reads a caption."""

    problem: str | None  # Why no picture could follow it.
    unknown_words: list[str]
    nearest_words: dict[str, list[str]]  # For the first unknown words.
    replaced_words: dict[str, str]


@dataclass(frozen=True)
class RequestBuilder:
    """Checks a user's input against what one model can do, and turns it into requests."""

    recipe: str
    tokenizer: Tokenizer
    image_size: int
    can_generate: bool
    can_edit: bool
    takes_box: bool
    examples: Sequence[str] = ()
    words: Sequence[str] = ()  # Those worth suggesting. A tokenizer that spells any word has none.
    recolours: bool = False  # Its editor does nothing else.

    def tokens(self, caption: str) -> list[int]:
        if len(caption) > MAX_CAPTION_CHARACTERS:
            raise RayganError(
                f"A caption has {len(caption):,} characters; the limit is {MAX_CAPTION_CHARACTERS:,}."
            )
        tokens = self.tokenizer.encode(caption)
        if not tokens and not self.tokenizer.unknown(caption):
            raise RayganError(f"The caption {caption!r} is empty. Describe the picture in words.")
        if not tokens:
            raise RayganError(f"The model knows no word of {caption!r}.{self._advice(caption)}")
        return tokens

    def reading(self, caption: str, *, edits: bool = False) -> Reading:
        """Stricter than `tokens`: it is a problem too if all but words such as "a" and "on" are unknown."""
        try:
            caption = self.edit_caption(caption) if edits else caption
        except RayganError as error:
            return self.reading(caption)._replace(problem=str(error))
        readable = caption if len(caption) <= MAX_CAPTION_CHARACTERS else ""
        unknown, problem = self.tokenizer.unknown(readable), None
        try:
            known = dict.fromkeys(map(self.tokenizer.decode, self.tokens(caption)))
        except RayganError as error:
            problem = str(error)
        else:
            if unknown and FUNCTION_WORDS.issuperset(known):
                problem = f"Of this caption the model knows only {_quoted(known)}. Use words that it learned."
        return Reading(problem, unknown, self._nearest(unknown), self.tokenizer.replaced(readable))

    def _nearest(self, unknown: list[str]) -> dict[str, list[str]]:
        return {word: nearest_words(word, self.words) for word in unknown[:_MOST_WORDS_LOOKED_UP]}

    def _advice(self, caption: str) -> str:
        if nearest := [
            words[0] for words in self._nearest(self.tokenizer.unknown(caption)).values() if words
        ]:
            return f" The nearest that it knows: {_quoted(nearest)}."
        return f" Try one such as {self.examples[0]!r}." if self.examples else ""

    def generation(
        self, caption: str, seed: int, box: Sequence[float] | None = None, truncation: float | None = None
    ) -> PictureRequest:
        if not self.can_generate:
            raise RayganError(
                f"This {self.recipe} model needs a photo: it edits, and cannot draw from a caption alone."
            )
        check_truncation(truncation)
        tokens = self.tokens(caption)
        return PictureRequest(tokens, _checked_seed(seed), self._checked_box(box), truncation=truncation)

    def edit(self, caption: str, seed: int) -> PictureRequest:
        """The caller adds the photo."""
        self.require_editor()
        return PictureRequest(self.tokens(self.edit_caption(caption)), _checked_seed(seed))

    def edit_caption(self, caption: str) -> str:
        """What the editor reads of it."""
        if not self.recolours:
            return caption
        self.tokens(caption)  # Its checks come first.
        return as_description(caption, self.tokenizer)

    def require_editor(self) -> None:
        if not self.can_edit:
            raise RayganError(
                f"This {self.recipe} model cannot edit, because it sees no photo. "
                "Train swift, dm-manigan or text-edit."
            )

    def _checked_box(self, box: Sequence[float] | None) -> Box:
        if box is None:
            return USUAL_BOX
        if not self.takes_box:
            raise RayganError(f"This {self.recipe} model takes no box. Train gawwn.")
        if len(box) == 4:
            left, top, width, height = box
            if all(
                start >= 0 and SMALLEST_BOX_SIDE <= extent <= 1.001 - start
                for start, extent in ((left, width), (top, height))
            ):
                return left, top, width, height
        raise RayganError(
            f"The box {tuple(box)} does not fit. Give left, top, width and height as fractions of the side, "
            f"each side at least {SMALLEST_BOX_SIDE}."
        )


def words_to_suggest(vocabulary: Sequence[str], synonyms: Synonyms) -> Sequence[str]:
    """With synonyms, only the common training words."""
    return list(filter(None, synonyms)) or vocabulary


def batch_of(requests: Sequence[PictureRequest]) -> dict[str, NDArray[Any]]:
    """Their `tokens`, their `boxes`, and their `photos` and `subjects` if they have any."""
    longest = max(len(request.tokens) for request in requests)
    tokens = [request.tokens + [PADDING] * (longest - len(request.tokens)) for request in requests]
    optional: dict[str, list[NDArray[Any]]] = {
        "photos": [request.photo for request in requests if request.photo is not None],
        "subjects": [request.subject for request in requests if request.subject is not None],
    }
    batch: dict[str, NDArray[Any]] = {
        "tokens": np.array(tokens, np.int64),
        "boxes": np.array([request.box for request in requests], np.float32),
    }
    return batch | {name: np.stack(arrays) for name, arrays in optional.items() if arrays}


def seed_after(seed: int, steps: int = 1) -> int:
    """After the largest seed comes 0."""
    return (seed + steps) % (MAX_SEED + 1)


def _quoted(words: Iterable[str]) -> str:
    return ", ".join(map(repr, words))


def _checked_seed(seed: int) -> int:
    if not 0 <= seed <= MAX_SEED:
        raise RayganError(f"The seed is {seed}; it must be from 0 to {MAX_SEED}.")
    return seed
