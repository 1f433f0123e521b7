"""What each phase minimises."""

from raygan.objectives.adversarial import Correction, Synthesis
from raygan.objectives.base import Objective, Terms
from raygan.objectives.matching import Matching

__all__ = ["OBJECTIVES", "Objective", "Terms"]

OBJECTIVES: dict[str, type[Matching | Synthesis | Correction]] = {
    "matching": Matching,
    "synthesis": Synthesis,
    "correction": Correction,
}
