"""A phase's whole training state: taking it from the live networks, and giving it back."""

from collections.abc import Mapping

from torch import Tensor

from raygan.errors import DivergedError
from raygan.inference.model_folder import snapshot
from raygan.networks.system import System
from raygan.training.average import Average
from raygan.training.checkpoint_files import read_latest
from raygan.training.run import Run
from raygan.training.step import Step


def gather_state(step: Step, average: Average) -> dict[str, Tensor]:
    """Every worker must call it. The tensors are the live ones."""
    groups = {"average": average.learner.state_dict()}
    for name, side in step.sides.items():
        groups |= {name: side.networks.state_dict(), f"{name}_adam": side.optimizer_state()}
    return {
        f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()
    }


def finite_copy(live: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Refuses a state that is not finite, which must never replace a good checkpoint."""
    state = snapshot(live)
    for name, tensor in state.items():
        if not tensor.isfinite().all():
            raise DivergedError(f"{name} is not finite")
    return state


def restore(run: Run, phase: str, step: Step, average: Average) -> None:
    state = read_latest(run, phase)
    average.learner.load_state_dict(_group(state, "average"))
    for name, side in step.sides.items():
        side.load(_group(state, name), _group(state, f"{name}_adam"))


def load_result(run: Run, phase: str, system: System) -> None:
    """Give the system the averaged weights that a finished phase ended with."""
    system.load_state_dict(system.state_dict() | _group(read_latest(run, phase), "average"))


def _group(state: Mapping[str, Tensor], group: str) -> dict[str, Tensor]:
    prefix = f"{group}/"
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}
