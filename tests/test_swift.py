"""The parts that swift-1 adds, most of which swift has too."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load

import raygan
from raygan import RayganError
from raygan.data.batches import random_batch
from raygan.files import locate
from raygan.inference.model_folder import weights_file
from raygan.losses.distances import changed_area
from raygan.networks.discriminators.projected import standardised
from raygan.objectives.augmentation import translated
from raygan.recipes import resolve
from raygan.training.checks import build_networks
from raygan.training.starting import size_of_model
from raygan.tune import results
from raygan.tune.sweep import SearchSpace, Sweep
from raygan.tune.trial_store import Trial, TrialStore
from tests.pictures import noise_picture
from tests.training import (
    VOCABULARY_SIZE,
    random_resnet_file,
    small_batch,
    small_objective,
    train_here,
)


@pytest.fixture(scope="module")
def run(store, tmp_path_factory):
    return train_here(store, tmp_path_factory.mktemp("swift-1"), recipe="swift-1")


def objective_for(phase, changes=None):
    return small_objective(phase, changes, "swift-1")


@given(st.integers(-4, 4), st.integers(-4, 4), st.floats(-0.4, 0.4))
def test_a_shift_moves_by_whole_pixels_and_changes_no_colour(across, down, fraction):
    image = torch.arange(3 * 16 * 16.0).view(1, 3, 16, 16)
    padded = np.pad(image.numpy(), ((0, 0), (0, 0), (4, 4), (4, 4)), mode="symmetric")
    expected = padded[..., 4 + down : 20 + down, 4 + across : 20 + across]
    assert (translated(image, (torch.tensor([[across, down]]) + fraction) / 16).numpy() == expected).all()


def test_fakes_are_measured_in_the_real_photos_units():
    reals = [3 * torch.randn(8, 5, 4, 4) + 7]
    (standard,), (fakes,) = standardised(reals, [reals[0] + 3])
    torch.testing.assert_close(standard.mean((0, 2, 3)), torch.zeros(5), atol=1e-5, rtol=0)
    torch.testing.assert_close(fakes - standard, torch.full_like(fakes, 0.95), atol=0.2, rtol=0)
    assert standardised(*[[torch.zeros(2, 5, 4, 4)]] * 2)[0][0].isfinite().all()


def test_stillness_prefers_one_large_change_to_many_small_ones():
    still = torch.zeros(1, 3, 4, 4)
    assert changed_area(still, still) == pytest.approx(0, abs=1e-6)
    assert changed_area(still, F.pad(torch.ones(1, 3, 1, 1), (0, 3, 0, 3))) < changed_area(
        still, still + 1 / 16
    )


def test_stillness_compares_pairs_that_differ_in_their_caption_alone():
    objective, batch = (
        objective_for("synthesis", {"synthesis.batch_size": 8}),
        random_batch(8, 64, 18, VOCABULARY_SIZE),
    )
    stillness = []
    for tokens in (batch.tokens, batch.tokens[[0, 1, 2, 3, 4, 5, 0, 1]]):
        task = objective.prepare(batch._replace(tokens=tokens))
        assert len(task.noise.z.unique(dim=0)) == 6
        stillness.append(objective.losses(task, objective.forward(task))["stillness"].item())
    assert stillness[0] > 1e-3 > 1e-5 > stillness[1]


def test_the_noises_sign_flips_the_picture_and_does_nothing_else():
    objective = objective_for("correction")
    inputs = objective.prepare(small_batch()).for_generator
    other = inputs._replace(noise=inputs.noise._replace(epsilon=-inputs.noise.epsilon))
    assert torch.equal(objective.system(inputs), objective.system(other).flip(3))


@pytest.mark.parametrize("count", [2, 5, 8])
def test_the_editors_source_and_target_differ_by_their_caption_alone(count):
    objective, batch = objective_for("correction"), random_batch(count, 16, 18, VOCABULARY_SIZE)
    same = objective.forward(objective.prepare(batch._replace(tokens=batch.tokens[:1].expand(count, -1))))
    torch.testing.assert_close(*same)
    differing = objective.forward(objective.prepare(batch))
    assert not torch.allclose(*differing)


@pytest.mark.parametrize(("logit", "is_kept"), [(-1.5, True), (0, False)])
def test_a_closed_mask_keeps_the_photos_exact_pixels(run, logit, is_kept):
    model, photo = raygan.load(run.folder), noise_picture(301, 200)
    last = model.system.editor.to_mask[-1]
    last.weight.zero_()
    last.bias.fill_(logit)
    assert (model.edit(photo, "a red bird").tobytes() == photo.tobytes()) == is_kept


def test_a_model_generates_and_edits_without_the_resnet_and_fine_tunes(run, store, tmp_path):
    model = raygan.load(run.folder)
    assert (model.can_generate, model.can_edit, size_of_model(str(run.folder))) == (True, True, "tiny")
    assert not [name for name in load(weights_file(run.model_folder).read_bytes()) if "pyramid" in name]
    assert len(model.morph("a red bird", "a blue bird", frames=3)) == 3
    tuned = train_here(
        store, tmp_path, {"pretrained.model": str(run.folder), "max_steps": 1}, "swift"
    )  # It means swift-1 for this model.
    assert raygan.load(tuned.folder).can_edit


@pytest.mark.parametrize(
    ("recipe", "changes", "message"),
    [
        ("swift-1", {"synthesis.batch_size": 3}, "batch_size of at least 4"),
        ("swift-1", {"model.generator.noise": 0}, "noise of at least 1"),
        ("swift-1", {"model.generator.first_size": 16, "model.corrector": "none"}, "is one of 32"),
        ("swift-1", {"model.corrector": "dcm", "model.corrector_width": 16}, "no features for dcm"),
        ("swift-1", {"model.corrector_scale": 2}, "reads model.corrector_scale"),
        (
            "swift-1",
            {"discriminator.kind": "capsule", "discriminator.shrink": 2},
            "reads discriminator.shrink",
        ),
        ("dm-manigan", {"model.corrector": "masked"}, "sees no photo"),
        ("dm-gan", {"model.corrector": "masked", "correction.swapped_captions": 0}, "change nothing"),
        ("dm-manigan", {"loss.stillness": 1}, "reads loss.stillness"),
        ("gawwn", {"discriminator.shift": 0.1}, "reads discriminator.shift"),
    ],
)
def test_parts_that_cannot_work_together_are_refused(recipe, changes, message):
    with pytest.raises(RayganError, match=message):
        build_networks(resolve(recipe, "tiny", changes | {"pretrained.resnet": random_resnet_file()}))


@pytest.mark.parametrize(("name", "generator"), [("loss.damsm", "modulated"), ("loss.stillness", "")])
def test_a_sweep_of_this_design_and_its_result_keep_to_it(tmp_path, name, generator):
    sweep = Sweep(recipe="swift", search={name: {"range": [0.5, 2], "relative": True}})
    space, trial_store = SearchSpace(sweep, "tiny", generator=generator), TrialStore(locate(tmp_path))
    trial_store.save(Trial(number=0, values=space.baseline, status="finished", scores=[0.1]))
    results.write(space, trial_store)
    first = resolve("swift-1", "tiny")
    assert space.baseline == {name: first.loss.weight(name.removeprefix("loss."))}
    assert resolve(str(tmp_path / "best.yaml"), "tiny") == first.changed({"recipe": "best"})
