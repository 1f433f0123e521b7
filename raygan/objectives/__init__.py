"""What each phase minimises."""

from collections.abc import Callable
from typing import Any

from raygan.networks.system import System
from raygan.objectives.base import Objective, Terms
from raygan.objectives.gan_phases import Correction, Synthesis
from raygan.objectives.imitation import Imitation
from raygan.objectives.matching import Matching
from raygan.objectives.picture_terms import LOSSES
from raygan.settings import Settings

__all__ = ["LOSSES", "OBJECTIVES", "Objective", "Terms"]


def _correction(system: System, settings: Settings) -> Correction | Imitation:
    edits_alone = system.corrector is not None and system.corrector.edits_alone
    return (Imitation if edits_alone else Correction)(system, settings)


OBJECTIVES: dict[str, Callable[[System, Settings], Objective[Any, Any]]] = {
    "matching": Matching,
    "synthesis": Synthesis,
    "correction": _correction,
}
