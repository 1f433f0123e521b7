"""Every setting of a run, typed. The values are in the recipes; docs/settings.md explains each."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

Size = Literal["tiny", "paper"]
Share = Annotated[float, Field(ge=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]
MAX_SEED = 2**32 - 1


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class DataSettings(Section):
    words: PositiveInt
    resize_before_crop: Annotated[float, Field(ge=1, le=2)]
    validation_share: Annotated[float, Field(ge=0, le=0.5)]


class EncoderSettings(Section):
    embedding: PositiveInt
    dropout: BelowOne
    features: Annotated[int, Field(gt=0, multiple_of=2)]
    backbones: Literal["pretrained", "small"]
    small_width: PositiveInt


class GeneratorSettings(Section):
    noise: PositiveInt
    condition: PositiveInt
    width: PositiveInt
    memory: PositiveInt
    first_width: Annotated[int, Field(ge=8)]
    first_size: Literal[16, 32, 64]
    stages: Annotated[int, Field(ge=1, le=4)]
    residual_blocks: PositiveInt

    @property
    def sizes(self) -> list[int]:
        return [self.first_size * 2**stage for stage in range(self.stages)]


class ModelSettings(Section):
    """What it takes to rebuild the networks that a saved model holds."""

    encoders: EncoderSettings
    generator: GeneratorSettings
    acm: bool
    acm_width: PositiveInt
    dcm: bool
    dcm_width: PositiveInt

    @model_validator(mode="after")
    def _corrector_holds_the_last_stage(self) -> Self:
        if self.dcm and self.dcm_width < self.generator.width:
            raise ValueError("dcm_width must be at least generator.width")
        return self

    @property
    def image_size(self) -> int:
        return self.generator.sizes[-1]


class DiscriminatorSettings(Section):
    width: PositiveInt


class PretrainedSettings(Section):
    """Each is a Hugging Face repository or a safetensors file."""

    inception: str
    vgg: str


class Gammas(Section):
    gamma1: PositiveFloat
    gamma2: PositiveFloat
    gamma3: PositiveFloat


class LossSettings(Gammas):
    kl: NonNegativeFloat
    damsm: NonNegativeFloat
    perceptual: NonNegativeFloat
    pixel: NonNegativeFloat
    swapped_pull: NonNegativeFloat
    copy_penalty: NonNegativeFloat


class Schedule(Section):
    """How long and how fast one phase trains."""

    epochs: PositiveFloat | None = None
    images: PositiveInt | None = None
    # Batch norm and the losses that contrast samples need a second sample.
    batch_size: Annotated[int, Field(ge=2)]
    learning_rate: PositiveFloat
    betas: tuple[BelowOne, BelowOne]
    decay_per_epoch: BelowOne = 0.0
    decay_floor: Share = 0.0
    average_half_life_images: NonNegativeInt = 0

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if (self.epochs is None) == (self.images is None):
            raise ValueError("give the length as either epochs or images")
        return self


class MatchingSchedule(Schedule, Gammas):
    image_size: Annotated[int, Field(ge=16)]
    lstm_gradient_clip: PositiveFloat


class AdversarialSchedule(Schedule):
    discriminator_learning_rate: PositiveFloat
    photo_dropout: BelowOne = 0.0
    swapped_captions: Share = 0.0

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.photo_dropout + self.swapped_captions > 1:
            raise ValueError("photo_dropout and swapped_captions share one batch, so their sum is at most 1")
        return self


class RuntimeSettings(Section):
    """None leaves the choice to the device."""

    precision: Literal["float32", "bfloat16"] | None = None
    channels_last: bool | None = None
    compile: bool | None = None
    loader_processes: NonNegativeInt | None = None


class LoggingSettings(Section):
    every_steps: PositiveInt
    checkpoint_seconds: NonNegativeFloat


class Settings(Section):
    recipe: str
    size: Size
    protocol: Literal["raygan", "paper"] = "raygan"
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)] = 0
    micro_batches: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    data: DataSettings
    model: ModelSettings
    discriminator: DiscriminatorSettings
    pretrained: PretrainedSettings
    loss: LossSettings
    matching: MatchingSchedule
    synthesis: AdversarialSchedule
    correction: AdversarialSchedule
    runtime: RuntimeSettings = RuntimeSettings()
    logging: LoggingSettings

    @property
    def phases(self) -> list[str]:
        return ["matching", "synthesis", *(["correction"] if self.model.dcm else [])]

    @property
    def micro_batches_per_step(self) -> int:
        return self.micro_batches or 1

    @property
    def needs_photo(self) -> bool:
        """Whether a part that sees photos never trains without one."""
        parts = ((self.model.acm, self.synthesis), (self.model.dcm, self.correction))
        return any(sees_photos and not schedule.photo_dropout for sees_photos, schedule in parts)

    def schedule(self, phase: str) -> Schedule:
        return getattr(self, phase)

    def images_per_step(self, phase: str) -> int:
        return self.schedule(phase).batch_size * self.micro_batches_per_step

    def steps(self, phase: str, photos: int) -> int:
        """The length of a phase on a training set of this many photos."""
        schedule = self.schedule(phase)
        images = schedule.images or (schedule.epochs or 0) * photos
        steps = math.ceil(images / self.images_per_step(phase))
        return min(steps, self.max_steps or steps)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted names."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
