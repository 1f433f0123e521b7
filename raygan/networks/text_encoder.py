"""DAMSM's text encoder."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raygan.precision import full_precision


class Text(NamedTuple):
    words: Tensor  # [batch, words, features], zero at padding
    sentence: Tensor  # [batch, features]
    mask: Tensor  # [batch, words], true at real words
    emphasis: Tensor | None = None  # [batch, words], added to attention's logits in a blend

    def select(self, rows: Tensor) -> "Text":
        return Text(self.words[rows], self.sentence[rows], self.mask[rows])

    def blend(self, other: "Text", share: Tensor) -> "Text":
        """`share` of the way to `other`, for each sample: both captions' words, and a sentence between."""
        share = share[:, None]
        emphasis = [(1 - share).log().expand(self.mask.shape), share.log().expand(other.mask.shape)]
        return Text(
            torch.cat([self.words, other.words], dim=1),
            self.sentence.lerp(other.sentence, share),
            torch.cat([self.mask, other.mask], dim=1),
            torch.cat(emphasis, dim=1),
        )


def joined(texts: Sequence[Text]) -> Text:
    """One batch of all the captions, which are padded alike and are not blends."""
    return Text(*(torch.cat(tensors) for tensors in zip(*(text[:3] for text in texts), strict=True)))


class TextEncoder(nn.Module):
    """A bidirectional LSTM: the words are its outputs, the sentence its two final states.

    Each direction is an LSTM of its own, and the backward one reads every caption reversed in place.
    Unlike packing, that needs no lengths on the host and keeps every shape fixed.
    """

    def __init__(
        self, vocabulary_size: int, embedding: int, features: int, dropout: float, scale: float | None = None
    ) -> None:
        super().__init__()
        self._scale = scale
        self.settled_words = 0  # In fine-tuning, the first so many keep their meaning.
        table = torch.empty(vocabulary_size, embedding).uniform_(-0.1, 0.1)
        self.embedding = nn.Embedding.from_pretrained(table, freeze=False)
        self.dropout = nn.Dropout(dropout)
        self.forward_lstm = nn.LSTM(embedding, features // 2, batch_first=True)
        self.backward_lstm = nn.LSTM(embedding, features // 2, batch_first=True)

    def lstm_parameters(self) -> list[nn.Parameter]:
        return [*self.forward_lstm.parameters(), *self.backward_lstm.parameters()]

    def forward(self, tokens: Tensor) -> Text:
        """`tokens` is [batch, words], padded at the end with zeros."""
        last = ((tokens != 0).sum(1, keepdim=True) - 1).clamp(min=0)
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        mask = positions <= last
        rows = torch.arange(tokens.shape[0], device=tokens.device)[:, None]
        reversal = torch.where(mask, last - positions, positions)
        with full_precision(tokens):
            embedded = self.embedding(tokens)
            if self.settled_words:
                embedded = torch.where(tokens[..., None] <= self.settled_words, embedded.detach(), embedded)
            embedded = self.dropout(embedded)
            forwards = self.forward_lstm(embedded)[0]
            backwards = self.backward_lstm(embedded[rows, reversal])[0][rows, reversal]
        words = torch.cat([forwards, backwards], dim=2) * mask[..., None]
        sentence = torch.cat([forwards[rows, last][:, 0], backwards[:, 0]], dim=1)
        if self._scale:
            # Cosines leave the length free. A short sentence is lost in the noise, and a long one drowns it.
            sentence = self._scale * F.rms_norm(sentence, sentence.shape[1:])
        return Text(words, sentence, mask)
