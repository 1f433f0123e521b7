"""What each phase minimises."""

from raygan.objectives.base import Objective, Terms
from raygan.objectives.gan_phases import Correction, Synthesis
from raygan.objectives.matching import Matching
from raygan.objectives.picture_terms import LOSSES

__all__ = ["LOSSES", "OBJECTIVES", "Objective", "Terms"]

OBJECTIVES: dict[str, type[Matching | Synthesis | Correction]] = {
    "matching": Matching,
    "synthesis": Synthesis,
    "correction": Correction,
}
