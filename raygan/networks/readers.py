"""How a refining stage brings the caption into its features."""

import torch
from torch import Tensor, nn

from raygan.networks.attention import DynamicMemory, WordAttention, WordToChannelAttention
from raygan.networks.text_encoder import Text
from raygan.parts import Registry
from raygan.settings import ModelSettings


class Reader(nn.Module):
    """Called with [batch, width, size, size] features, the text and the condition. Gives `channels`."""

    joins_itself = False  # The stage joins the result to itself, which doubles its channels.

    def __init__(self, settings: ModelSettings, size: int) -> None:
        super().__init__()
        self.channels = 2 * settings.generator.width

    def weights(self, features: Tensor, text: Text) -> Tensor | None:
        """How much each pixel attends to each word, as [batch, words, pixels]."""
        return None


READERS: Registry[type[Reader]] = Registry("reader")


@READERS.register("memory")
class MemoryReader(Reader):
    joins_itself = True

    def __init__(self, settings: ModelSettings, size: int) -> None:
        super().__init__(settings, size)
        self.channels = settings.generator.width
        self.memory = DynamicMemory(self.channels, settings.encoders.features, settings.generator.memory)

    def weights(self, features: Tensor, text: Text) -> Tensor:
        return self.memory.weights(features, text)

    def forward(self, features: Tensor, text: Text, condition: Tensor) -> Tensor:
        return self.memory(features, text)


@READERS.register("words")
class WordReader(Reader):
    def __init__(self, settings: ModelSettings, size: int) -> None:
        super().__init__(settings, size)
        self.words = WordAttention(settings.generator.width, settings.encoders.features)

    def weights(self, features: Tensor, text: Text) -> Tensor:
        return self.words.weights(features, text)

    def forward(self, features: Tensor, text: Text, condition: Tensor | None = None) -> Tensor:
        return torch.cat([features, self.words(features, text)], dim=1)


@READERS.register("words-and-channels")
class WordAndChannelReader(WordReader):
    def __init__(self, settings: ModelSettings, size: int) -> None:
        super().__init__(settings, size)
        self.channels = 3 * settings.generator.width
        self.words_to_channels = WordToChannelAttention(size, settings.encoders.features)

    def forward(self, features: Tensor, text: Text, condition: Tensor | None = None) -> Tensor:
        return torch.cat(
            [features, self.words(features, text), self.words_to_channels(features, text)], dim=1
        )


@READERS.register("sentence")
class SentenceReader(Reader):
    """The condition, projected to the stage's width and tiled, stands where attended words would."""

    def __init__(self, settings: ModelSettings, size: int) -> None:
        super().__init__(settings, size)
        self.project = nn.Linear(settings.generator.condition, settings.generator.width, bias=False)

    def forward(self, features: Tensor, text: Text, condition: Tensor) -> Tensor:
        pixels = features.permute(0, 2, 3, 1)
        tiled = self.project(condition)[:, None, None].expand_as(pixels)
        return torch.cat([pixels, tiled], dim=3).permute(0, 3, 1, 2)
