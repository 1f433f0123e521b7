"""The tree of stages of StackGAN++, AttnGAN, DM-GAN and their descendants."""

from typing import cast

from torch import Tensor, nn

from raygan.networks.affine import AffineCombination
from raygan.networks.blocks import (
    ResidualBlock,
    SelfJoiningResidualBlock,
    Style,
    ToImage,
    initialise_orthogonally,
    up_block,
)
from raygan.networks.cues import Cues, PhotoPart
from raygan.networks.generators.base import GENERATORS, FirstStage, Generator, Stages
from raygan.networks.readers import READERS
from raygan.networks.text_encoder import Text
from raygan.settings import ModelSettings


class RefiningStage(nn.Module):
    """Reads the caption, and doubles the size."""

    def __init__(self, settings: ModelSettings, size: int) -> None:
        super().__init__()
        own = settings.generator
        style = Style.of(own)._replace(upsampling="nearest")  # The choice is the first stage's.
        self.reader = READERS[own.reader](settings, size)
        channels = self.reader.channels * (2 if self.reader.joins_itself else 1)
        first = (SelfJoiningResidualBlock if self.reader.joins_itself else ResidualBlock)(channels, style)
        later = (ResidualBlock(channels, style) for _ in range(own.residual_blocks - 1))
        self.residual = nn.Sequential(first, *later)
        self.up = up_block(channels, own.width, style)

    def forward(self, features: Tensor, text: Text, condition: Tensor) -> Tensor:
        return self.up(self.residual(self.reader(features, text, condition)))


@GENERATORS.register("staged")
class StagedGenerator(Generator):
    options = ("generator.stages", "generator.self_attention", "acm", "corrector")

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        own, features, reads = settings.generator, settings.encoders.features, self.reads(settings)
        self._photo_features = features if "vector" in reads else 0
        inputs = own.condition + own.noise + self._photo_features
        self.first = FirstStage(settings, inputs, own.width, own.first_size)
        acms = (own.stages if settings.acm_on_every_stage else 1) if settings.acm else 0
        self.acms = nn.ModuleList(
            AffineCombination(own.width, features, settings.acm_width) for _ in range(acms)
        )
        self.refiners = nn.ModuleList(RefiningStage(settings, size) for size in own.sizes[:-1])
        self.to_images = nn.ModuleList(ToImage(own.width, Style.of(own)) for _ in own.sizes)
        initialise_orthogonally(self)
        for acm in self.acms:
            cast(AffineCombination, acm).start_quiet()

    @classmethod
    def reads(cls, settings: ModelSettings) -> set[PhotoPart]:
        if not settings.acm:
            return set()
        return {"regions", "vector"} if settings.acm_on_every_stage else {"regions"}

    def forward(self, cues: Cues) -> Stages:
        condition, gaussian = self.conditioning(cues)
        vectors, photo = [condition, cues.noise.z], cues.photo
        if photo.vector is not None and photo.present is not None:
            vectors.append(photo.vector * photo.present[:, None])
        elif self._photo_features:
            vectors.append(condition.new_zeros(len(condition), self._photo_features))
        stages: list[Tensor] = []
        for number, stage in enumerate([self.first, *self.refiners]):
            features = stage(stages[-1], cues.text, condition) if stages else stage(*vectors)
            if number < len(self.acms):
                features = self.acms[number](features, photo.regions, photo.present)
            stages.append(features)
        return Stages(stages, gaussian)

    def word_attention(self, stages: Stages, cues: Cues) -> list[Tensor]:
        maps = []
        for refiner, features in zip(self.refiners, stages.features, strict=False):
            weights = cast(RefiningStage, refiner).reader.weights(features, cues.text)
            if weights is not None:
                maps.append(weights.unflatten(2, features.shape[2:]))
        return maps
