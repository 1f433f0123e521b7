"""The settings that every run has. Each part declares further ones; docs/settings.md explains all."""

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

from raygan.seeds import MAX_SEED

Size = Literal["tiny", "paper"]
HoldOut = Literal["photos", "classes"]
Fraction = Annotated[float, Field(ge=0, le=1)]
BelowOne = Annotated[float, Field(ge=0, lt=1)]
PUBLISHED_WORDS = 18  # The caption length of the papers on CUB and Oxford-102.
MOST_VOCABULARY = 2**17
NO_PART = "none"
FIRST_SIZE = "model.generator.first_size"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class OpenSection(Section):
    """Beside its own fields, it holds the settings that the chosen parts declare."""

    model_config = ConfigDict(extra="allow")

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)


class PartConfig(Section):
    """The settings that one part reads, with their types and defaults."""

    model_config = ConfigDict(extra="ignore", validate_default=True)

    @classmethod
    def of(cls, section: Section) -> Self:
        return cls.model_validate(dict(section))


class DataSettings(Section):
    words: PositiveInt | None = None  # None until a run has fitted it to its captions.
    max_vocabulary: Annotated[int, Field(ge=1, le=MOST_VOCABULARY)] = 2**15
    long_captions: Literal["window", "sample"] = "window"
    resize_before_crop: Annotated[float, Field(ge=1, le=2)]
    validation_share: Annotated[float, Field(ge=0, le=0.5)]
    hold_out: HoldOut = "photos"
    max_upscale: Annotated[float, Field(ge=1)] = 2
    synonyms: bool = False
    reference_photos: PositiveInt | None = None
    max_photos: Annotated[int, Field(ge=2)] | None = None


class EncoderSettings(OpenSection):
    text: str = "lstm"
    backbones: str
    features: Annotated[int, Field(gt=0, multiple_of=2)]
    image_size: Annotated[int, Field(ge=16, le=384)]


class GeneratorSettings(OpenSection):
    kind: str = "staged"
    noise: NonNegativeInt
    first_size: PositiveInt

    @property
    def sizes(self) -> list[int]:
        return [self.first_size * 2**stage for stage in range(int(self.get("stages", 1)))]


class ModelSettings(OpenSection):
    """What it takes to rebuild the networks that a saved model holds."""

    encoders: EncoderSettings
    generator: GeneratorSettings
    corrector: str = NO_PART  # A corrector or an editor.
    finds_subject: bool = False  # Edits are then kept to the photo's subject.

    @property
    def image_size(self) -> int:
        return self.generator.sizes[-1] * (
            1 if self.corrector == NO_PART else int(self.get("corrector_scale", 1))
        )


class DiscriminatorSettings(OpenSection):
    kind: str = "convolutional"


class LossSettings(OpenSection):
    own: OpenSection = OpenSection()  # The weights and settings of the user's own terms.

    def weight(self, name: str) -> float:
        return flatten(self.model_dump()).get(name) or 0


class PretrainedSettings(Section):
    inception: str = "timm/inception_v3.tv_in1k"  # A Hugging Face repository or a safetensors file.
    vgg: str = "timm/vgg16.tv_in1k"
    resnet: str = "timm/resnet18.tv_in1k"
    clip: str = "timm/vit_base_patch32_clip_224.openai"
    dino: str = "facebook/dinov2-small"
    encoders: str | None = None  # A folder that holds a pair, to use in place of the matching phase.
    model: str | None = None  # A model or a run to fine-tune.


class Schedule(PartConfig):
    """What one phase minimises, for how long and how fast."""

    objective: str | None = None  # By default, the one that has the phase's name.
    epochs: PositiveFloat | None = None
    images: PositiveInt | None = None
    # Batch norm and the losses that contrast samples need a second sample.
    batch_size: Annotated[int, Field(ge=2)]
    learning_rate: PositiveFloat
    muon_learning_rate: NonNegativeFloat = 0
    betas: tuple[BelowOne, BelowOne]
    decay: BelowOne = 0.0
    decay_every_epochs: PositiveInt = 1
    decay_floor: Fraction = 0.0
    warmup_steps: NonNegativeInt = 0
    cooldown: Fraction = 0.0
    average_half_life_images: NonNegativeInt = 0

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if (self.epochs is None) == (self.images is None):
            raise ValueError("give the length as either epochs or images")
        return self


class RuntimeSettings(Section):
    """None leaves the choice to the device."""

    precision: Literal["float32", "bfloat16"] | None = None
    exchange: Literal["float32", "bfloat16"] | None = None  # Of gradients. None follows the precision.
    channels_last: bool | None = None
    compile: bool | None = None
    cuda_graphs: bool = False
    loader_processes: NonNegativeInt | None = None
    zero_stage: Literal[0, 1, 2] = 0


class LoggingSettings(Section):
    every_steps: PositiveInt
    checkpoint_seconds: NonNegativeFloat
    tracker: Literal["mlflow", "wandb"] | None = None


class ValidationSettings(Section):
    samples: NonNegativeInt
    judge: str | None = None


class Settings(OpenSection):
    """Each phase that has something to train has a further section, under its name."""

    __pydantic_extra__: dict[str, OpenSection]

    recipe: str
    size: Size
    protocol: Literal["raygan", "paper"] = "raygan"
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)] = 0
    micro_batches: PositiveInt | None = None
    max_steps: PositiveInt | None = None
    phases: list[Annotated[str, Field(pattern=r"^\w+$")]] = ["matching", "synthesis", "correction"]
    last_phase: str | None = None
    data: DataSettings
    model: ModelSettings
    discriminator: DiscriminatorSettings = DiscriminatorSettings()
    pretrained: PretrainedSettings = PretrainedSettings()
    loss: LossSettings = LossSettings()
    runtime: RuntimeSettings = RuntimeSettings()
    logging: LoggingSettings
    validation: ValidationSettings

    @model_validator(mode="after")
    def _phases_are_distinct(self) -> Self:
        if len({*self.phases, *Settings.model_fields}) < len(self.phases) + len(Settings.model_fields):
            raise ValueError("each of phases needs a name that no other phase or setting has")
        if self.last_phase not in (None, *self.phases):
            raise ValueError(f"last_phase must be one of {', '.join(self.phases)}")
        return self

    @property
    def active_phases(self) -> list[str]:
        """Those that this run trains."""
        end = self.phases.index(self.last_phase) + 1 if self.last_phase else None
        return [phase for phase in self.phases[:end] if self.get(phase) is not None]

    @property
    def micro_batches_per_step(self) -> int:
        return self.micro_batches or 1

    def changed(self, values: Mapping[str, Any]) -> Self:
        """A copy with these values, by their dotted names."""
        return self.model_validate(nest(flatten(self.model_dump()) | dict(values)))

    def section(self, name: str) -> OpenSection:
        """By its dotted name. It is empty if nothing sets it."""
        section: OpenSection = self
        for key in name.split("."):
            section = section.get(key, OpenSection())
        return section

    def schedule(self, phase: str) -> Schedule:
        return Schedule.of(self.section(phase))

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


def nest(values: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of `flatten`."""
    tree: dict[str, Any] = {}
    for name, value in values.items():
        *sections, key = name.split(".")
        branch = tree
        for section in sections:
            branch = branch.setdefault(section, {})
        branch[key] = value
    return tree
