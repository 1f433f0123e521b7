"""What every discriminator has."""

from typing import ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raygan.losses.adversarial import logistic_cost
from raygan.networks.blocks import initialise_orthogonally
from raygan.networks.discriminators.spectral import normalise_spectrally
from raygan.networks.text_encoder import Text
from raygan.parts import Registry
from raygan.settings import Settings

LEAK = 0.2


class Pairs(NamedTuple):
    """Pair i is the image `rows[i]` with caption i and box i."""

    rows: Tensor
    text: Text
    boxes: Tensor


class Verdict(NamedTuple):
    matching: Tensor  # A score for each pair.
    realism: Tensor | None = None  # A score for each image, whatever its caption.
    words: Tensor | None = None  # A logit for each pair: are its words found in the image?


class MicroBatchNorm(nn.Module):
    """Batch norm over each run of `batch_size` samples, so that reals and fakes share a pass and no more."""

    def __init__(self, channels: int, batch_size: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self._batch_size = batch_size

    def forward(self, features: Tensor) -> Tensor:
        runs = features.split(self._batch_size)
        return torch.cat(
            [F.batch_norm(run, None, None, self.weight, self.bias, training=True) for run in runs]
        )


class Discriminator(nn.Module):
    """Called with images and `Pairs`, it gives a `Verdict`. Subclasses end `__init__` with `initialise`."""

    scores_words: ClassVar[bool] = False
    needs_box: ClassVar[bool] = False
    shrinks: ClassVar[bool] = False

    def __init__(self, settings: Settings, size: int, batch_size: int) -> None:
        super().__init__()
        own, features = settings.discriminator, settings.model.encoders.features
        self._norm, self._batch_size = own.norm, batch_size
        self.has_bias = own.norm != "batch"  # Batch norm would take it away again.
        self.sentence_width = own.sentence_width or features
        self.compress = nn.Sequential()
        if own.sentence_width:
            self.compress.extend([nn.Linear(features, own.sentence_width), nn.LeakyReLU(LEAK)])

    def cost(self, scores: Tensor, real: bool) -> Tensor:
        """Each sample's loss, if it should have been called real, or false."""
        return logistic_cost(scores, real)

    def fooling_cost(self, scores: Tensor) -> Tensor:
        """The generator's loss for each sample."""
        return self.cost(scores, True)

    def activation(self, channels: int) -> nn.Sequential:
        """What follows a conv that was built with `has_bias`."""
        norm = [] if self.has_bias else [MicroBatchNorm(channels, self._batch_size)]
        return nn.Sequential(*norm, nn.LeakyReLU(LEAK, inplace=True))

    def layer(self, inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Sequential:
        """A kernel of 4 with a stride of 2 halves the size. The layer that reads pixels has no norm."""
        conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=self.has_bias)
        return nn.Sequential(
            conv, nn.LeakyReLU(LEAK, inplace=True) if inputs == 3 else self.activation(outputs)
        )

    def initialise(self) -> None:
        initialise_orthogonally(self)
        if self._norm == "spectral":
            for module in list(self.modules()):
                if isinstance(module, nn.Conv2d):
                    normalise_spectrally(module)


DISCRIMINATORS: Registry[type[Discriminator]] = Registry("discriminator")
