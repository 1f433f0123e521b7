"""What makes the step fast on a GPU: little arithmetic, few operators, fixed shapes and no waiting.

After a deliberate change, record the operators' counts again with `python -m tests.test_gpu_path`.
"""

import json
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

import raygan
from raygan.data.batches import random_batch
from raygan.networks.discriminators import advance_spectral_norms
from raygan.networks.pretrained import pretrained_in
from raygan.objectives.base import build_objective
from raygan.recipes import resolve
from raygan.training.starting import initial_system
from tests.pictures import largest_difference
from tests.steps import BFLOAT16, batch_for, small_step
from tests.training import EVERY_PHASE, PHASES, final_state, train_here

CUDA, META = torch.device("cuda:0"), torch.device("meta")
COUNTS = Path(__file__).with_name("operator_counts.json")


class Operators(TorchDispatchMode):
    """Counts all but views, which launch nothing."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += not operator.is_view
        # On CUDA, torch 2.11 gets its channels-last gradient wrong (pytorch issue 188344).
        if operator.overloadpacket is torch.ops.aten.avg_pool2d_backward:
            assert not any(args[4]), "a gradient passes through a padded avg_pool2d"
        return operator(*args, **(kwargs or {}))


def paper_size_on_meta(recipe, phase):
    """The objective and a batch. Meta tensors have no values, so reading one back is an error."""
    settings = resolve(recipe, "paper")
    with META:
        objective = build_objective(initial_system(settings, 100), settings, phase)
    return objective, random_batch(settings.schedule(phase).batch_size, objective.image_size, 18, 100).to(
        META
    )


def both_backward_passes(objective, batch):
    inputs = objective.prepare(batch)
    outputs = objective.forward(inputs)
    if objective.discriminators:
        advance_spectral_norms(objective.discriminators)
        terms = objective.discriminator_losses(inputs, outputs) | objective.penalties(inputs, outputs, 1)
        sum(terms.values()).backward()
        objective.discriminators.requires_grad_(False)
    sum(objective.losses(inputs, outputs).values()).backward()


def operators_in(objective, batch):
    with Operators() as operators:
        both_backward_passes(objective, batch)
    return operators.count


@pytest.mark.parametrize(("recipe", "phase"), EVERY_PHASE)
def test_paper_size_runs_on_the_meta_device_with_the_recorded_operators(recipe, phase):
    objective, batch = paper_size_on_meta(recipe, phase)
    recorded = json.loads(COUNTS.read_text())[f"{recipe} {phase}"]
    assert operators_in(objective, batch) == pytest.approx(recorded, rel=0.02)
    assert all(weight.grad is not None for weight in objective.trainable.parameters() if weight.requires_grad)
    for backbone in pretrained_in(objective.system) + pretrained_in(objective.backbones):
        assert all(weight.grad is None for weight in backbone.parameters())


def flops_for_an_image(recipe):
    objective, batch = paper_size_on_meta(recipe, "synthesis")
    with FlopCounterMode(display=False) as counter:
        both_backward_passes(objective, batch)
    return counter.get_total_flops() / len(batch.tokens)


def test_paper_size_steps_are_within_their_arithmetic():
    assert 150e9 < (of_dm_gan := flops_for_an_image("dm-gan")) <= 180e9
    assert flops_for_an_image("swift") <= of_dm_gan / 3
    assert flops_for_an_image("df-gan") < of_dm_gan


@pytest.mark.parametrize("phase", PHASES)
def test_the_whole_step_has_fixed_shapes_and_reads_nothing_back(phase):
    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            calls[-1].append((str(operator), [arg.shape for arg in args if isinstance(arg, torch.Tensor)]))
            return operator(*args, **(kwargs or {}))

    step, calls = small_step("dm-manigan", phase), []
    first, second, third = (batch_for(step, phase, seed) for seed in range(3))
    step([first])
    for batch in (second, third._replace(classes=torch.zeros_like(third.classes))):
        calls.append([])
        with Recorder():
            step([batch])
    assert calls[0] == calls[1]
    assert not [name for name, _ in calls[0] if "_local_scalar_dense" in name or "nonzero" in name]


@pytest.mark.gpu
@pytest.mark.parametrize("phase", PHASES)
def test_a_step_never_waits_for_the_gpu(phase):
    step = small_step("dm-manigan", phase, CUDA, BFLOAT16)
    batch = batch_for(step, phase).to(CUDA)
    step([batch])
    torch.cuda.set_sync_debug_mode("error")
    try:
        terms = step([batch])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(term.isfinite() for term in terms.values())


@pytest.mark.gpu
def test_a_run_resumes_on_a_gpu_and_its_model_draws_alike_on_the_cpu(store, tmp_path):
    train_here(store, tmp_path, {"runtime.compile": False, "max_steps": 2}, device=CUDA)
    run = train_here(store, tmp_path, {"runtime.compile": False}, device=CUDA)
    assert all(tensor.isfinite().all() for tensor in final_state(run).values())
    on_gpu, on_cpu = (raygan.load(tmp_path, device).generate("a red bird")[0] for device in ("cuda", "cpu"))
    assert largest_difference(on_gpu, on_cpu) <= 2


if __name__ == "__main__":
    counts = {" ".join(case): operators_in(*paper_size_on_meta(*case)) for case in EVERY_PHASE}
    COUNTS.write_text(json.dumps(counts, indent=1) + "\n")
