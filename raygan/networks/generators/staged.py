"""The tree of stages of StackGAN++, AttnGAN, DM-GAN and their descendants."""

from collections.abc import Iterator
from typing import Annotated, cast

from pydantic import Field
from torch import Tensor, nn

from raygan.networks.affine import AcmConfig, AffineCombination
from raygan.networks.blocks import (
    BlockOptions,
    ResidualBlock,
    ResidualConfig,
    SelfJoiningResidualBlock,
    ToImage,
    initialise_orthogonally,
    up_block,
)
from raygan.networks.generators.base import GENERATORS, FirstStage, FirstStageConfig, Generator, Stages
from raygan.networks.inputs import GeneratorInputs, PhotoPart
from raygan.networks.readers import READERS
from raygan.networks.text_encoder import Text
from raygan.parts import Declaration
from raygan.settings import ModelSettings, PartConfig, Settings


class RefinerConfig(ResidualConfig):
    reader: str = "memory"


class AcmSwitch(PartConfig):
    acm: bool = False


class AcmPlacement(AcmConfig):
    acm_on_every_stage: bool = False


class RefiningStage(nn.Module):
    """Reads the caption, and doubles the size."""

    def __init__(self, settings: ModelSettings, size: int) -> None:
        super().__init__()
        own = RefinerConfig.of(settings.generator)
        # The choice of upsampling applies to the first stage only.
        options = BlockOptions.of(settings.generator)._replace(upsampling="nearest")
        self.reader = READERS[own.reader](settings, size)
        channels = self.reader.channels * (2 if self.reader.joins_itself else 1)
        first = (SelfJoiningResidualBlock if self.reader.joins_itself else ResidualBlock)(channels, options)
        later = (ResidualBlock(channels, options) for _ in range(own.residual_blocks - 1))
        self.residual = nn.Sequential(first, *later)
        self.up = up_block(channels, self.reader.width, options)

    def forward(self, features: Tensor, text: Text, condition: Tensor) -> Tensor:
        return self.up(self.residual(self.reader(features, text, condition)))


@GENERATORS.register("staged")
class StagedGenerator(Generator):
    class Config(FirstStageConfig):
        stages: Annotated[int, Field(ge=1, le=4)] = 1

    config: Config

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        own, sizes, features = self.config, settings.generator.sizes, settings.encoders.features
        reads, acm = self.reads(settings), AcmPlacement.of(settings)
        self._photo_features = features if "vector" in reads else 0
        inputs = own.condition + settings.generator.noise + self._photo_features
        self.first = FirstStage(settings, inputs, own.width, sizes[0])
        acms = (own.stages if acm.acm_on_every_stage else 1) if reads else 0
        self.acms = nn.ModuleList(AffineCombination(own.width, features, acm.acm_width) for _ in range(acms))
        self.refiners = nn.ModuleList(RefiningStage(settings, size) for size in sizes[:-1])
        self.to_images = nn.ModuleList(ToImage(own.width, BlockOptions.of(settings.generator)) for _ in sizes)
        initialise_orthogonally(self)
        for module in self.acms:
            cast(AffineCombination, module).start_near_identity()

    @classmethod
    def declare(cls, settings: Settings) -> Iterator[Declaration]:
        yield from super().declare(settings)
        if len(settings.model.generator.sizes) > 1:
            yield cls.section, RefinerConfig
            yield from READERS[RefinerConfig.of(settings.model.generator).reader].declare(settings)
        yield "model", AcmSwitch
        if AcmSwitch.of(settings.model).acm:
            yield "model", AcmPlacement

    @classmethod
    def reads(cls, settings: ModelSettings) -> set[PhotoPart]:
        if not AcmSwitch.of(settings).acm:
            return set()
        return {"regions", "vector"} if AcmPlacement.of(settings).acm_on_every_stage else {"regions"}

    def forward(self, inputs: GeneratorInputs) -> Stages:
        condition, gaussian = self.conditioning(inputs)
        vectors, photo = [condition, inputs.noise.z], inputs.photo
        if photo.vector is not None and photo.present is not None:
            vectors.append(photo.vector * photo.present[:, None])
        elif self._photo_features:
            vectors.append(condition.new_zeros(condition.shape[0], self._photo_features))
        stages: list[Tensor] = []
        for number, stage in enumerate([self.first, *self.refiners]):
            features = stage(stages[-1], inputs.text, condition) if stages else stage(*vectors)
            if number < len(self.acms):
                features = self.acms[number](features, photo.regions, photo.present)
            stages.append(features)
        return Stages(stages, gaussian)

    def word_attention(self, stages: Stages, inputs: GeneratorInputs) -> list[Tensor]:
        maps = []
        for refiner, features in zip(self.refiners, stages.features, strict=False):
            weights = cast(RefiningStage, refiner).reader.weights(features, inputs.text)
            if weights is not None:
                maps.append(weights.unflatten(2, features.shape[2:]))
        return maps
