"""A step that is replayed as a CUDA graph, against the same step launched kernel by kernel."""

import pytest
import torch

from raygan.precision import exact_float32
from raygan.training.cuda_graphs import EAGER_STEPS
from tests.steps import EVERY_PART, batch_for, small_step

pytestmark = pytest.mark.gpu
CUDA = torch.device("cuda:0")
GRAPHED = {"runtime.cuda_graphs": True}
LAZY = ("df-gan", "synthesis", {"loss.penalty_every": 2})


def weights_of(step):
    sides = step.engines.values()
    return torch.cat([weight.detach().flatten() for side in sides for weight in side.networks.parameters()])


def take(step, phase, number, rate):
    for engine in step.engines.values():
        engine.scale_learning_rate(rate)
    return step([batch_for(step, phase, number).to(CUDA)], number)


@pytest.mark.parametrize(("recipe", "phase", "changes"), [*((*part, {}) for part in EVERY_PART), LAZY])
def test_replayed_steps_follow_each_batch_seed_and_learning_rate(recipe, phase, changes):
    eager, graphed = (small_step(recipe, phase, CUDA, changes | own) for own in ({}, GRAPHED))
    assert graphed.is_graphed
    start, last = weights_of(eager), 2 * EAGER_STEPS + 5
    # Only the last step learns, since Adam magnifies the rounding in which two runs on a GPU differ.
    with exact_float32():
        found, expected = (
            [take(step, phase, number, 0.01 * (number == last)) for number in range(1, last + 1)]
            for step in (graphed, eager)
        )
    torch.testing.assert_close(found, expected, rtol=2e-3, atol=1e-5)
    assert (weights_of(graphed) - weights_of(eager)).norm() < 0.1 * (weights_of(eager) - start).norm()


def test_several_micro_batches_are_not_graphed():
    step = small_step("gan-cls", "synthesis", CUDA, GRAPHED | {"micro_batches": 2})
    assert not step.is_graphed
