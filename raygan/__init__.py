"""GANs that draw a picture from a caption and edit a photo by one."""

import os
from typing import TYPE_CHECKING

from raygan.api.arguments import plain
from raygan.api.comparing import ablate, compare
from raygan.api.preparing import PrepareResult, prepare
from raygan.api.scoring import evaluate
from raygan.api.sweeping import SweepResult, sweep
from raygan.api.training import TrainResult, train
from raygan.errors import RayganError, UnchangedWarning, UnknownWordWarning

if TYPE_CHECKING:
    from raygan.inference.model import Model

__version__ = "0.1.0"
__all__ = [
    "PrepareResult",
    "RayganError",
    "SweepResult",
    "TrainResult",
    "UnchangedWarning",
    "UnknownWordWarning",
    "ablate",
    "compare",
    "evaluate",
    "load",
    "prepare",
    "sweep",
    "train",
]

# Torch reads this at its first allocation. Without it, every page of a large tensor faults anew at each use.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


def load(path: str | os.PathLike[str], device: str | None = None) -> "Model":
    """Open a run folder or a model folder, on `device` or else on a GPU if there is one."""
    # Imported here so that `import raygan`, and with it `raygan --help`, does not wait for torch.
    from raygan.inference.model import Model

    return Model.load(plain(path), device)
