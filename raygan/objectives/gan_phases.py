"""The two GAN phases: the generator, and then the corrector on top of it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from raygan.data.batches import Batch
from raygan.losses.distances import absolute_distance, changed_area, kl_divergence
from raygan.networks.conditioning import Gaussian
from raygan.networks.cues import Cues, Noise
from raygan.networks.system import System
from raygan.objectives.adversarial import Adversarial
from raygan.objectives.base import Terms
from raygan.objectives.task import Drawing, Task
from raygan.settings import Settings

SAMPLES_FOR_A_TWIN = 4


class Synthesis(Adversarial):
    trains = ("generator",)

    def __init__(self, system: System, settings: Settings) -> None:
        sizes, reads = settings.model.generator.sizes, system.generator.reads(settings.model)
        super().__init__(system, settings, settings.synthesis, sizes, reads)
        # So many samples at the batch's end repeat the noise of those at its start, under other captions.
        self._twins = settings.synthesis.batch_size // SAMPLES_FOR_A_TWIN if settings.loss.stillness else 0

    def prepare(self, batch: Batch) -> Task:
        task, twins = super().prepare(batch), self._twins
        if not twins:
            return task
        return task._replace(noise=Noise(*(torch.cat([part[:-twins], part[:twins]]) for part in task.noise)))

    def learner_terms(self, inputs: Task, outputs: Drawing) -> Terms:
        terms = super().learner_terms(inputs, outputs)
        if self._twins:
            views = outputs.fakes[-1].unflatten(0, (len(inputs.views), -1))
            areas = [changed_area(view[: self._twins], view[-self._twins :]) for view in views]
            terms["stillness"] = self.settings.loss.stillness * torch.stack(areas).sum()
        return terms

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
