"""Which nouns each colour of an English caption describes. It reads token ids, so it runs inside a graph."""

import torch
from torch import Tensor

from raygan.data.colour_words import CLAUSE_WORDS, COLOURS, CONJUNCTIONS, SKIPPED_WORDS

SKIPPED, NOUN, COLOUR, CLAUSE, CONJUNCTION = range(5)


def role_of(word: str) -> int:
    """Any other word counts as a noun. One that names no part learns to have no effect."""
    lists = {COLOUR: COLOURS, CLAUSE: CLAUSE_WORDS, CONJUNCTION: CONJUNCTIONS, SKIPPED: SKIPPED_WORDS}
    return next((role for role, words in lists.items() if word in words), NOUN)


def described_nouns(roles: Tensor) -> Tensor:
    """[batch, words, words], true where the row's word is a colour that describes the column's.

    A colour describes the nouns after it in its phrase, as in "white belly and breast". With none there,
    it describes the last nouns that had no colour of their own, as in "the wings are black".
    """
    places = torch.arange(roles.shape[1], device=roles.device)
    is_earlier, nouns, colours = places < places[:, None], roles == NOUN, roles == COLOUR

    def latest(where: Tensor, values: Tensor = places[None]) -> Tensor:
        return torch.where(where[:, None] & is_earlier, values[:, None], -1).amax(2)

    noun, colour, conjunction = latest(nouns), latest(colours), latest(roles == CONJUNCTION)
    follows_colour_and = (conjunction > colour) & (colour > noun)
    starts = (roles == CLAUSE) | (colours & (noun > colour)) | (nouns & follows_colour_and)
    phrases = starts.long().cumsum(1)
    together = phrases[:, :, None] == phrases[:, None]
    ahead = together & nouns[:, None]
    plain = nouns & ~(together & colours[:, None]).any(2)
    behind = plain[:, None] & (phrases[:, None] == latest(plain, phrases)[..., None])
    return (ahead | (behind & ~ahead.any(2, keepdim=True))) & colours[..., None]
