"""The generator's losses that need no discriminator."""

from collections.abc import Callable

import torch
from torch import Tensor

from raygan.losses.contrastive import nt_xent
from raygan.losses.distances import absolute_distance, squared_distance, total_variation
from raygan.networks.system import System
from raygan.objectives.base import Terms, summed
from raygan.objectives.matching import pair_terms
from raygan.objectives.task import Drawing, Task
from raygan.parts import Registry
from raygan.settings import LossSettings

# A user's own terms, weighed by `loss.own.NAME`. Each is called with one view's finished pictures.
LOSSES: Registry[Callable[[Tensor, Task, System], Tensor]] = Registry("loss")


def picture_terms(system: System, weights: LossSettings, task: Task, drawing: Drawing) -> Terms:
    """Each term is summed over the views."""
    views = drawing.fakes[-1].chunk(len(task.views))
    terms = summed(_pixel_terms(system, weights, task, drawing, fakes) for fakes in views)
    if not (weights.damsm or weights.ranking or weights.contrastive):
        return terms
    regions, vectors = (part.chunk(len(views)) for part in system.image_encoder(drawing.fakes[-1]))
    terms |= summed(
        pair_terms(*view, task.text_classes, weights)
        for view in zip(regions, vectors, task.views, strict=True)
    )
    if weights.contrastive:
        first, second = (vector.float() for vector in vectors)
        between = [first.lerp(second, task.interpolation)] if weights.feature_interpolation else []
        contrast = nt_xent(torch.stack([first, second, *between]), weights.temperature)
        terms["contrastive"] = weights.contrastive * contrast
    return terms


def _pixel_terms(system: System, weights: LossSettings, task: Task, drawing: Drawing, fakes: Tensor) -> Terms:
    terms = {name: weight * LOSSES[name](fakes, task, system) for name, weight in weights.own.items()}
    if drawing.photo.details is not None and weights.perceptual:
        distance = squared_distance(system.details(fakes), drawing.photo.details, task.pull)
        terms["perceptual"] = weights.perceptual * distance
    if weights.total_variation:
        terms["total_variation"] = weights.total_variation * total_variation(fakes)
    if drawing.photo.present is not None and weights.pixel:
        terms["pixel"] = weights.pixel * absolute_distance(fakes, task.reals[-1], task.pull)
    return terms
