"""A phase's whole training state, as one safetensors file of plain, named tensors."""

from collections.abc import Mapping

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from raygan.errors import DivergedError, RayganError
from raygan.files import write_atomically
from raygan.networks.system import System
from raygan.training.average import Average
from raygan.training.run import Run
from raygan.training.step import Step

KEPT = 2


def gather_state(step: Step, average: Average) -> dict[str, Tensor]:
    """Refuses a state that is not finite, which must never replace a good checkpoint."""
    groups = {"average": average.learner.state_dict()}
    for name, side in step.sides.items():
        groups |= {name: side.networks.state_dict(), f"{name}_adam": side.optimizer_state()}
    state = {
        f"{group}/{name}": tensor.cpu().contiguous()
        for group, tensors in groups.items()
        for name, tensor in tensors.items()
    }
    for name, tensor in state.items():
        if not tensor.isfinite().all():
            raise DivergedError(f"{name} is not finite")
    return state


def write_checkpoint(run: Run, phase: str, steps: int, state: dict[str, Tensor]) -> None:
    write_atomically(run.checkpoint_file(phase, steps), save(state))


def prune(run: Run, phase: str) -> None:
    best = run.best()
    for old in run.checkpointed_steps(phase)[:-KEPT]:
        if best is None or (best.phase, best.step) != (phase, old):
            run.checkpoint_file(phase, old).unlink()


def restore(run: Run, phase: str, step: Step, average: Average) -> None:
    state = _read_latest(run, phase)
    average.learner.load_state_dict(_group(state, "average"))
    for name, side in step.sides.items():
        side.networks.load_state_dict(_group(state, name))
        side.load_optimizer_state(_group(state, f"{name}_adam"))


def load_result(run: Run, phase: str, system: System) -> None:
    """Give the system the averaged weights that a finished phase ended with."""
    system.load_state_dict(system.state_dict() | _group(_read_latest(run, phase), "average"))


def _read_latest(run: Run, phase: str) -> dict[str, Tensor]:
    file = run.checkpoint_file(phase, run.steps_done(phase))
    try:
        return load(file.read_bytes())
    except SafetensorError as error:
        raise RayganError(f"{file} is damaged. Remove it to resume from the checkpoint before it.") from error


def _group(state: Mapping[str, Tensor], group: str) -> dict[str, Tensor]:
    prefix = f"{group}/"
    return {name.removeprefix(prefix): tensor for name, tensor in state.items() if name.startswith(prefix)}
