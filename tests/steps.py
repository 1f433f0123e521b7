"""One training step's loss terms and gradients, and how far they are from another's."""

import contextlib
import functools
import math
from typing import NamedTuple
from unittest import mock

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from raygan.data.batches import random_batch
from raygan.training.engine import work_alone
from raygan.training.runtime import Runtime
from raygan.training.step import Step
from tests.training import CPU, VOCABULARY_SIZE, small_settings, small_system

# Between them, these have every kind of network and every loss.
EVERY_PART = [
    ("dm-manigan", "correction"),
    ("ma-gan-cl", "matching"),
    ("stackgan", "correction"),
    ("swift", "layout"),
    ("swift", "synthesis"),
    ("swift", "correction"),
    ("swift-1", "correction"),
    ("galip", "synthesis"),
    *(
        (recipe, "synthesis")
        for recipe in ("ecagan", "manigan", "ma-gan-cl", "stackgan-pp", "gan-cls-capsule")
    ),
    *((recipe, "synthesis") for recipe in ("gan-int-cls", "gawwn", "filmed-gan", "text-edit")),
]
# Compiling takes time for each layer, and further stages only repeat the second one's.
FEWER_STAGES = {
    **{recipe: {"model.generator.stages": 2} for recipe in ("dm-manigan", "ecagan", "manigan", "ma-gan-cl")},
    "galip": {"model.generator.first_size": 32},
    "swift-1": {"model.editor_size": 32},
    "swift": {"discriminator.pyramid_stages": 1},
}
WORDS, WORD_SCALE = 8, 30
BFLOAT16, COMPILED = {"runtime.precision": "bfloat16"}, {"runtime.compile": True}


class Measured(NamedTuple):
    terms: dict
    gradients: dict  # As the optimisers get them, by side and weight.


class Tolerance(NamedTuple):
    term: float
    gradient: float


IN_FLOAT32 = Tolerance(term=1e-4, gradient=2e-3)


def small_step(recipe, phase, device=CPU, changes=None):
    """Eager and in float32, unless changed. Over fewer than eight samples, batch norm magnifies rounding."""
    plain = {"runtime.compile": False, f"{phase}.batch_size": 8}
    if (recipe, phase) == ("dm-manigan", "correction"):
        plain["correction.photo_dropout"] = (
            0.25  # So that its weights for a missing photo have gradients too.
        )
    changes = FEWER_STAGES.get(recipe, {}) | plain | (changes or {})
    settings, system = small_settings(changes, recipe), small_system(changes, recipe)
    # Untrained words and image vectors are so alike that what reads them would have next to no gradient.
    if settings.model.encoders.text == "lstm":
        system.text_encoder.embedding.weight.data *= WORD_SCALE
        system.image_encoder.to_vector.bias.data.zero_()
    work_alone(device)
    return Step(system, settings, phase, Runtime.choose(device, settings.runtime))


@contextlib.contextmanager
def compiling_whole(device=CPU):
    """Makes a graph break an error, and gives the graphs. The CPU's backend needs no C++ compiler."""
    graphs, backend = [], torch._dynamo.lookup_backend("aot_eager" if device == CPU else "inductor")

    def counting(graph, inputs):
        graphs.append(graph)
        return backend(graph, inputs)

    torch.compiler.reset()
    with mock.patch.object(
        torch, "compile", functools.partial(torch.compile, fullgraph=True, backend=counting)
    ):
        yield graphs


def batch_for(step, phase, seed=0):
    size = step.objective.settings.schedule(phase).batch_size
    return random_batch(size, step.objective.image_size, WORDS, VOCABULARY_SIZE, seed)


def measured_step(recipe, phase, device=CPU, changes=None):
    step, gradients = small_step(recipe, phase, device, changes), {}
    names = {
        weight: f"{side_name}/{name}"
        for side_name, side in step.engines.items()
        for name, weight in side.networks.named_parameters()
        if weight.requires_grad
    }

    def keep(optimizer, *_):
        first = optimizer.param_groups[0]["params"][0]
        side = names[first].partition("/")[0]
        for weight in (each for each in names if names[each].startswith(f"{side}/")):  # Muon's too.
            gradients[names[weight]] = (
                torch.zeros_like(weight) if weight.grad is None else weight.grad.clone()
            )

    # Adam's first step follows each gradient's sign, so rounding would give the learner another opponent.
    for side in step.engines.values():
        side.scale_learning_rate(0)
    batch = batch_for(step, phase).to(device)
    with register_optimizer_step_pre_hook(keep):
        terms = step([batch])
    assert gradients.keys() == set(names.values())
    return Measured(*({name: value.cpu() for name, value in own.items()} for own in (terms, gradients)))


def relative_errors(found, expected):
    """For each term and each weight, the norm of the difference over that of what was expected."""
    assert [own.keys() for own in found] == [own.keys() for own in expected]
    terms = {name: abs(found.terms[name] / term - 1).item() for name, term in expected.terms.items()}
    gradients = {}
    for name, gradient in expected.gradients.items():
        own, scale = found.gradients[name], gradient.norm()
        # A lone bias's gradient is a sum that may all but cancel, so its layer's gives the scale.
        if gradient.numel() == 1 and name.endswith(".bias"):
            layer = name.removesuffix("bias")  # Spectral norm renames the weight.
            scale = max(each.norm() for other, each in expected.gradients.items() if other.startswith(layer))
        gradients[name] = ((own - gradient).norm() / scale).item() if own.any() else math.inf
    return Measured(terms, gradients)


def assert_alike(found, expected, tolerance):
    errors = relative_errors(found, expected)
    faults = {
        name: error
        for own, most in zip(errors, tolerance, strict=True)
        for name, error in own.items()
        if not error <= most
    }
    assert not faults, f"These differ: {faults}"
