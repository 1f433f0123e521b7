"""Building and trying a run's networks before it trains, so that a mistake shows at once."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from raygan.data.batches import random_batch
from raygan.errors import RayganError
from raygan.networks.layout_finder import DinoPatches
from raygan.networks.pretrained import load_pretrained
from raygan.objectives.base import Terms, build_objective, summed
from raygan.parts import blaming_own_parts, own_files
from raygan.settings import PUBLISHED_WORDS, RuntimeSettings, Settings
from raygan.training.runtime import Runtime
from raygan.training.starting import initial_system, load_backbones

_VOCABULARY_SIZE = 2


@torch.random.fork_rng(devices=[])  # It seeds torch, and the process may be the user's own program.
def build_networks(settings: Settings) -> None:
    """Before any worker starts. It also downloads the pretrained weights."""
    with blaming_own_parts("Building the networks"):
        system = initial_system(settings, _VOCABULARY_SIZE)
        load_backbones(system, settings.pretrained)
        for phase in settings.active_phases:
            load_backbones(build_objective(system, settings, phase).backbones, settings.pretrained)
        if system.prior or system.finder:
            load_pretrained(DinoPatches(), settings.pretrained)
    if settings.size == "tiny":  # At paper size this would take long here, so only the workers do it.
        try_own_parts(settings, Runtime.choose(torch.device("cpu"), RuntimeSettings(precision="float32")))


def try_own_parts(settings: Settings, runtime: Runtime) -> None:
    """Compute each phase's losses on a random batch, with networks that are then thrown away."""
    for phase in settings.active_phases if own_files() else ():
        with blaming_own_parts(f"Trying your parts in the {phase} phase", always=True):
            objective = build_objective(initial_system(settings, _VOCABULARY_SIZE), settings, phase)
            networks = (objective.system, objective.trainable, objective.backbones, objective.discriminators)
            known = nn.ModuleList(network for network in networks if network is not None)
            known.to(runtime.device).to(memory_format=runtime.memory_format)
            words = settings.data.words or PUBLISHED_WORDS
            shapes = (objective.config.batch_size, objective.image_size, words)
            with runtime.autocast():
                inputs = objective.prepare(random_batch(*shapes, _VOCABULARY_SIZE).to(runtime.device))
                values = inputs, objective.forward(inputs)
                terms = [objective.discriminator_losses(*values), objective.penalties(*values, step=1)]
                _check_terms(summed([*terms, objective.losses(*values)]), set(known.parameters()))


def _check_terms(terms: Terms, known: set[nn.Parameter]) -> None:
    for name, term in terms.items():
        if not isinstance(term, Tensor) or term.ndim:
            raise RayganError(f"The loss {name} must be a tensor with one value. Take its mean.")
        weights = {leaf for leaf in _leaves(term) if isinstance(leaf, nn.Parameter)}
        if not weights:
            raise RayganError(
                f"The loss {name} has no gradient, so it would change nothing. Remove any detach."
            )
        if weights - known:
            raise RayganError(
                f"The loss {name} uses weights that nothing would train. "
                "Make it a LossTerm that builds them in its setup method, or freeze them."
            )
    torch.stack(list(terms.values())).sum().backward()


def _leaves(loss: Tensor) -> Iterator[Tensor]:
    """The tensors that a backward pass would give a gradient."""
    pending: list[Any] = [loss.grad_fn]
    seen = {None}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [earlier for earlier, _ in node.next_functions]
            if hasattr(node, "variable"):
                yield node.variable
