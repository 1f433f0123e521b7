"""What each phase minimises."""

from raygan.objectives import (  # noqa: F401  They register.
    denoising,
    distillation,
    gan_phases,
    matching,
    painting,
    part_colours,
    penalties,
    picture_terms,
)
from raygan.objectives.base import OBJECTIVES, Objective, Terms, objective_class
from raygan.objectives.terms import LOSSES, REGULARISERS, DiscriminatorPass, LossInputs, LossTerm, Regulariser

__all__ = [
    "LOSSES",
    "OBJECTIVES",
    "REGULARISERS",
    "DiscriminatorPass",
    "LossInputs",
    "LossTerm",
    "Objective",
    "Regulariser",
    "Terms",
    "objective_class",
]
