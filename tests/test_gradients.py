"""Each loss term and each weight's gradient, compiled and in bfloat16, against eager float32."""

import contextlib
import functools
from unittest import mock

import pytest
import torch
import torch.nn.functional as F

from raygan.losses import distances
from raygan.networks.conditioning import Conditioning
from raygan.precision import exact_float32
from tests.steps import (
    BFLOAT16,
    COMPILED,
    EVERY_PART,
    IN_FLOAT32,
    Measured,
    Tolerance,
    assert_alike,
    batch_for,
    compiling_whole,
    measured_step,
    small_step,
)
from tests.training import CPU

CUDA = torch.device("cuda:0")
# Most gradients are 1 to 6% off, and the worst, of a few values, 21%. A halved one is 50% off.
IN_BFLOAT16 = Tolerance(term=0.05, gradient=0.3)
# The CPU's test backend runs the eager kernels, and only adds up some gradients in another order.
SAME_ROUNDING = Tolerance(term=1e-4, gradient=0.02)


def on_gpu(parts):
    return [pytest.param(CUDA, *part, marks=pytest.mark.gpu, id="-".join(["gpu", *part])) for part in parts]


def on_cpu(parts):
    return [pytest.param(CPU, *part, id="-".join(["cpu", *part])) for part in parts]


@contextlib.contextmanager
def smooth_activations():
    """Rounding flips a ReLU's gradient wherever its input is near 0.

    That alone puts deep gradients 10 to 100% off in bfloat16, which would hide any real fault.
    """

    def silu(values, *_, **__):
        return F.silu(values)

    with mock.patch.multiple(F, relu=silu, leaky_relu=silu):
        torch.Tensor.relu = torch.Tensor.relu_ = silu
        try:
            yield
        finally:
            del torch.Tensor.relu, torch.Tensor.relu_


def measured(recipe, phase, device, changes=None):
    with smooth_activations(), exact_float32():
        return measured_step(recipe, phase, device, changes)


@functools.cache
def plain(recipe, phase, device):
    return measured(recipe, phase, device)


def compiled(recipe, phase, device, changes):
    with compiling_whole(device) as graphs:
        found = measured(recipe, phase, device, changes | COMPILED)
    assert len(graphs) == (3 if any(name.startswith("discriminators") for name in found.gradients) else 2)
    return found


@pytest.mark.parametrize(("device", "recipe", "phase"), [*on_cpu(EVERY_PART), *on_gpu(EVERY_PART)])
def test_bfloat16_is_close_to_float32_compiled_or_not(device, recipe, phase):
    expected, eager = plain(recipe, phase, device), measured(recipe, phase, device, BFLOAT16)
    assert_alike(eager, expected, IN_BFLOAT16)
    stays_in_float32 = (recipe, phase) == ("swift", "correction")  # Its distances would cancel in bfloat16.
    with contextlib.nullcontext() if stays_in_float32 else pytest.raises(AssertionError):
        assert_alike(eager, expected, IN_FLOAT32)
    assert {gradient.dtype for gradient in eager.gradients.values()} == {torch.float32}

    tuned = compiled(recipe, phase, device, BFLOAT16)
    assert_alike(tuned, expected, IN_BFLOAT16)
    if device == CPU:
        assert_alike(tuned, eager, SAME_ROUNDING)


def term_gradients(recipe, phase, device, bfloat16):
    step = small_step(recipe, phase, device)
    objective = step.objective
    with smooth_activations(), exact_float32(), torch.autocast(device.type, torch.bfloat16, enabled=bfloat16):
        inputs = objective.prepare(batch_for(step, phase).to(device))
        terms = objective.losses(inputs, objective.forward(inputs))
    weights = [weight for weight in objective.trainable.parameters() if weight.requires_grad]
    gradients = {}
    for name, term in terms.items():
        own = torch.autograd.grad(term, weights, retain_graph=True, materialize_grads=True)
        gradients[name] = torch.cat([gradient.flatten() for gradient in own])
    return Measured({}, gradients)


@pytest.mark.parametrize(("device", "recipe", "phase"), [*on_cpu(EVERY_PART), *on_gpu(EVERY_PART)])
def test_each_terms_own_gradient_survives_bfloat16(device, recipe, phase):
    """In the sum, one term's may be a hundred thousand times another's."""
    found, expected = (term_gradients(recipe, phase, device, bfloat16) for bfloat16 in (True, False))
    assert_alike(found, expected, IN_BFLOAT16)


# On the CPU, the first test already holds every part's compiled step to its eager one.
@pytest.mark.parametrize(("device", "recipe", "phase"), [*on_cpu(EVERY_PART[1:2]), *on_gpu(EVERY_PART)])
def test_compiled_float32_equals_eager(device, recipe, phase):
    assert_alike(compiled(recipe, phase, device, {}), plain(recipe, phase, device), IN_FLOAT32)


@pytest.mark.parametrize(
    ("device", "recipe", "phase"), [*on_cpu([("gan-cls", "synthesis")]), *on_gpu([("dm-gan", "synthesis")])]
)
def test_later_steps_compile_nothing_more_and_follow_the_eager_ones(device, recipe, phase):
    # Adam's first steps follow each gradient's sign, and would magnify rounding at the usual rates.
    slow = {f"{phase}.learning_rate": 1e-4, f"{phase}.discriminator_learning_rate": 1e-4}
    with compiling_whole(device) as graphs, exact_float32():
        eager, fast = (small_step(recipe, phase, device, slow | changes) for changes in ({}, COMPILED))
        for seed in range(3):
            batch = batch_for(eager, phase, seed).to(device)
            torch.testing.assert_close(fast([batch]), eager([batch]), rtol=1e-3, atol=0)
    assert len(graphs) == 3


def without_gradient_for_its_bias(conditioning, cues, forward=Conditioning.forward):
    conditioning.project.bias.register_hook(torch.zeros_like)
    return forward(conditioning, cues)


@pytest.mark.parametrize(
    ("owner", "name", "faulty", "complaint"),
    [
        (distances, "kl_divergence", lambda *pair, kl=distances.kl_divergence: kl(*pair) / 2, "'kl'"),
        (Conditioning, "forward", without_gradient_for_its_bias, "conditioning.project.bias"),
    ],
    ids=["term", "gradient"],
)
def test_the_loosest_tolerance_rejects_the_smallest_term_halved_and_a_lost_gradient(
    owner, name, faulty, complaint, monkeypatch
):
    expected = plain("stackgan-pp", "synthesis", CPU)
    monkeypatch.setattr(owner, name, faulty)
    with pytest.raises(AssertionError, match=complaint):
        assert_alike(measured("stackgan-pp", "synthesis", CPU, BFLOAT16), expected, IN_BFLOAT16)
