"""The two GAN phases: the generator, and then the corrector on top of it."""

import torch.nn.functional as F
from torch import Tensor

from raygan.losses.distances import absolute_distance, kl_divergence
from raygan.networks.conditioning import Gaussian
from raygan.networks.cues import Cues
from raygan.networks.system import System
from raygan.objectives.adversarial import Adversarial
from raygan.objectives.base import Terms
from raygan.objectives.task import Task
from raygan.settings import Settings


class Synthesis(Adversarial):
    trains = ("generator",)

    def __init__(self, system: System, settings: Settings) -> None:
        sizes, reads = settings.model.generator.sizes, system.generator.reads(settings.model)
        super().__init__(system, settings, settings.synthesis, sizes, reads)

    def draw(self, task: Task, cues: Cues) -> tuple[list[Tensor], Terms]:
        stages = self.system.generator(cues)
        return self.system.generator.images(stages), _kl_term(stages.condition, self.settings.loss.kl)


class Correction(Adversarial):
    trains = ("corrector",)

    def __init__(self, system: System, settings: Settings) -> None:
        super().__init__(system, settings, settings.correction, [settings.model.image_size], system.reads)
        assert system.corrector is not None
        self._corrector = system.corrector
        if not system.has_trained_corrector:
            self._corrector.start_from(system.generator.last_to_image)

    def draw(self, task: Task, cues: Cues) -> tuple[list[Tensor], Terms]:
        generator, weights = self.system.generator, self.settings.loss
        features = generator(cues).features[-1]
        uncorrected = generator.last_to_image(features)
        fakes, condition = self._corrector(features, uncorrected, cues)
        terms = _kl_term(condition, weights.kl)
        if weights.pixel and self._photo_dropout:
            # With no photo to take detail from, an unheld corrector fools its discriminator with noise.
            anchor = F.interpolate(uncorrected, self.image_size)
            terms["anchor"] = weights.pixel * absolute_distance(fakes, anchor, ~task.has_photo)
        if weights.copy_penalty and self.sees_photos:
            distance = absolute_distance(fakes, task.reals[-1], task.has_photo)
            terms["copy_penalty"] = -weights.copy_penalty * distance
        return [fakes], terms


def _kl_term(condition: Gaussian | None, weight: float) -> Terms:
    return {"kl": weight * kl_divergence(*condition)} if condition and weight else {}
