"""Text encoders: from token ids to a vector for each word and one for the sentence."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from raygan.data.tokenizers import Tokenizer, WordTokenizer
from raygan.parts import Part, Registry
from raygan.precision import full_precision
from raygan.settings import BelowOne, EncoderSettings, PartConfig

WORD_CONTEXT = 3  # A generator may read this many words on each side of a word.


class Text(NamedTuple):
    words: Tensor  # [batch, words, features], zero at padding
    sentence: Tensor  # [batch, features]
    mask: Tensor  # [batch, words], true at real words
    attention_bias: Tensor | None = None  # [batch, words], added to attention's logits in a blend

    def select(self, rows: Tensor) -> "Text":
        return Text(self.words[rows], self.sentence[rows], self.mask[rows])

    def mean_word(self) -> Tensor:
        logits = torch.zeros_like(self.words[..., 0]) if self.attention_bias is None else self.attention_bias
        return (logits.masked_fill(~self.mask, -torch.inf).softmax(1)[..., None] * self.words).sum(1)

    def blend(self, other: "Text", fraction: Tensor) -> "Text":
        """Interpolates toward `other`. The result has both captions' words, weighted in attention."""
        fraction, mask = fraction[:, None], F.pad(self.mask, (0, WORD_CONTEXT))
        bias = [(1 - fraction).log().expand(mask.shape), fraction.log().expand(other.mask.shape)]
        return Text(
            torch.cat([F.pad(self.words, (0, 0, 0, WORD_CONTEXT)), other.words], dim=1),
            self.sentence.lerp(other.sentence, fraction),
            torch.cat([mask, other.mask], dim=1),
            torch.cat(bias, dim=1),
        )


def joined(texts: Sequence[Text]) -> Text:
    """One batch of all the captions, which are padded alike and are not blends."""
    return Text(*(torch.cat(tensors) for tensors in zip(*(text[:3] for text in texts), strict=True)))


class TextEncoder(Part, nn.Module):
    """Called with [batch, words] token ids, padded at the end with zeros, it gives a `Text`.

    Weights that its constructor freezes stay frozen.
    """

    section = "model.encoders"
    tokenizer: ClassVar[type[Tokenizer]] = WordTokenizer

    def __init__(self, settings: EncoderSettings, vocabulary_size: int) -> None:
        """`vocabulary_size` counts the padding too."""
        super().__init__()
        self.config: Any = self.Config.of(settings)

    def keep_known_words(self, count: int) -> None:
        """For fine-tuning: only the embeddings of later ids learn, so old captions keep their meaning."""
        self.requires_grad_(False)
        for module in self.modules():
            if isinstance(module, nn.Embedding) and module.num_embeddings > count + 1 and count:
                module.requires_grad_(True).register_forward_hook(
                    lambda _, ids, rows: torch.where(ids[0][..., None] <= count, rows.detach(), rows)
                )


TEXT_ENCODERS: Registry[type[TextEncoder]] = Registry("text encoder", TextEncoder)


def tokenizer_for(settings: EncoderSettings, vocabulary: Sequence[str]) -> Tokenizer:
    return TEXT_ENCODERS[settings.text].tokenizer(vocabulary)


@TEXT_ENCODERS.register("lstm")
class LstmEncoder(TextEncoder):
    """DAMSM's bidirectional LSTM: the words are its outputs, the sentence its two final states.

    Each direction is an LSTM of its own, and the backward one reads every caption reversed in place.
    Unlike packing, that needs no lengths on the host and keeps every shape fixed.
    """

    class Config(PartConfig):
        embedding: PositiveInt = 300
        dropout: BelowOne = 0.5
        pooling: Literal["last", "max"] = "last"
        sentence_scale: PositiveFloat | None = None
        residual: bool = False

    config: Config

    def __init__(self, settings: EncoderSettings, vocabulary_size: int) -> None:
        super().__init__(settings, vocabulary_size)
        table = torch.empty(vocabulary_size, self.config.embedding).uniform_(-0.1, 0.1)
        self.embedding = nn.Embedding.from_pretrained(table, freeze=False)
        self.dropout = nn.Dropout(self.config.dropout)
        self.forward_lstm = nn.LSTM(self.config.embedding, settings.features // 2, batch_first=True)
        self.backward_lstm = nn.LSTM(self.config.embedding, settings.features // 2, batch_first=True)

    def forward(self, tokens: Tensor) -> Text:
        last = ((tokens != 0).sum(1, keepdim=True) - 1).clamp(min=0)
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        mask = positions <= last
        rows = torch.arange(tokens.shape[0], device=tokens.device)[:, None]
        reversal = torch.where(mask, last - positions, positions)
        with full_precision(tokens):
            embedded = self.dropout(self.embedding(tokens))
            forwards = self.forward_lstm(embedded)[0]
            backwards = self.backward_lstm(embedded[rows, reversal])[0][rows, reversal]
        words = torch.cat([forwards, backwards], dim=2) * mask[..., None]
        if self.config.pooling == "max":  # The final states forget the middle of a long caption.
            sentence = words.masked_fill(~mask[..., None], -torch.inf).amax(1)
        else:
            sentence = torch.cat([forwards[rows, last][:, 0], backwards[:, 0]], dim=1)
        if scale := self.config.sentence_scale:
            # Cosine losses do not fix the vector's norm, which must be comparable to that of the noise.
            sentence = scale * F.rms_norm(sentence, sentence.shape[1:])
        if self.config.residual:  # The LSTM keeps little of a word that its matching loss had no use for.
            own = F.pad(embedded, (0, words.shape[2] - embedded.shape[2]))  # A wider one is cut.
            words = words + F.rms_norm(own, own.shape[2:], eps=1e-6) * mask[..., None] / 2
        return Text(words, sentence, mask)
