"""The GAN phases: synthesis trains the generator, and correction a corrector on top of it."""

from raygan.networks.conditioning import ConditionConfig
from raygan.networks.correctors import CORRECTORS
from raygan.networks.generators import GENERATORS
from raygan.networks.inputs import GeneratorInputs, PhotoPart
from raygan.networks.system import System, has_corrector, photo_parts
from raygan.objectives.base import OBJECTIVES
from raygan.objectives.gan import GanObjective
from raygan.objectives.gan_values import Generated
from raygan.settings import ModelSettings, Settings


@OBJECTIVES.register("synthesis")
class Synthesis(GanObjective):
    trains = ("generator",)

    @classmethod
    def image_sizes(cls, model: ModelSettings) -> list[int]:
        return model.generator.sizes

    @classmethod
    def reads(cls, model: ModelSettings) -> set[PhotoPart]:
        return GENERATORS[model.generator.kind].reads(model)

    @classmethod
    def samples_condition(cls, model: ModelSettings) -> bool:
        return issubclass(GENERATORS[model.generator.kind].Config, ConditionConfig) and _is_augmented(model)

    def generate(self, inputs: GeneratorInputs) -> Generated:
        stages = self.system.generator(inputs)
        return Generated(self.system.generator.images(stages), stages.condition)


@OBJECTIVES.register("correction")
class Correction(GanObjective):
    trains = ("corrector",)

    def __init__(self, system: System, settings: Settings, phase: str) -> None:
        super().__init__(system, settings, phase)
        assert system.corrector is not None
        self._corrector = system.corrector
        if "corrector" not in system.trained_parts:
            self._corrector.start_from(system.generator.last_to_image)

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return has_corrector(settings.model)

    @classmethod
    def image_sizes(cls, model: ModelSettings) -> list[int]:
        return [model.image_size]

    @classmethod
    def reads(cls, model: ModelSettings) -> set[PhotoPart]:
        return photo_parts(model)

    @classmethod
    def samples_condition(cls, model: ModelSettings) -> bool:
        return CORRECTORS[model.corrector].has_condition and _is_augmented(model)

    def generate(self, inputs: GeneratorInputs) -> Generated:
        features = self.system.generator(inputs).features[-1]
        uncorrected = self.system.generator.last_to_image(features)
        images, condition = self._corrector(features, uncorrected, inputs)
        return Generated([images], condition, uncorrected)


def _is_augmented(model: ModelSettings) -> bool:
    return ConditionConfig.of(model.generator).conditioning == "augmented"
