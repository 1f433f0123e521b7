"""swift's layouts: finding them, the prior that draws them, and the generator that paints them."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

import raygan
from raygan import RayganError
from raygan.data.batches import MicroBatches
from raygan.data.crops import Crop, Decoded
from raygan.data.layouts import SHAPE, LayoutTable, facing_score
from raygan.data.streaming import FolderReader
from raygan.networks.generators.layout import cropped
from raygan.networks.layout_finder import FEATURES, LayoutFinder
from raygan.networks.layout_prior import LayoutStatistics
from raygan.networks.text_encoder import tokenizer_for
from raygan.training.muon import orthogonalised
from tests.pictures import largest_difference, noise_picture
from tests.training import copy_of, final_state, small_batch, small_objective, train_here

SHORT = {"max_steps": 2, "validation.samples": 0, "logging.checkpoint_seconds": 600}


@pytest.fixture(scope="module")
def run(store, tmp_path_factory):
    return train_here(store, tmp_path_factory.mktemp("swift"), SHORT, "swift")


def two_part_subjects(count):
    """Patch features of a central square with an upper and a lower part, and its mask."""
    subject, part = F.normalize(torch.randn(2, FEATURES))
    masks, parts = torch.zeros(2, count, 16, 16)
    for number, (left, top) in enumerate(torch.randint(2, 6, (count, 2)).tolist()):
        masks[number, top : top + 8, left : left + 8] = 1
        parts[number, top : top + 8, left : left + 8] = torch.arange(8)[:, None] // 4 - 0.5
    species = 5 * torch.randn(count, 1, 1, FEATURES) / FEATURES**0.5
    patches = 10 * masks[..., None] * subject + 5 * parts[..., None] * part + species
    return (patches + 0.05 * torch.randn_like(patches)).flatten(1, 2), masks, parts


def test_the_finder_separates_the_subject_and_its_parts_and_keeps_its_colour_out():
    patches, masks, parts = two_part_subjects(20)
    finder = LayoutFinder()
    finder.fit(patches)
    images = torch.where(masks[:, None] > 0, 1.0, -0.5).expand(-1, 3, -1, -1)
    layouts = finder(images, patches)
    assert torch.equal(layouts[:, 0] > 0, masks > 0)
    assert F.cosine_similarity(layouts[:, 4].flatten(), parts.flatten(), dim=0).abs() > 0.9
    assert layouts[:, 1:4].max() < -0.9


def test_a_finder_that_is_fitted_again_keeps_its_channels_meanings():
    patches, finder = two_part_subjects(20)[0], LayoutFinder()
    finder.fit(patches)
    finder.weight[1:] = turned = -finder.weight[1:].roll(1, 0)
    finder.fit(patches)
    torch.testing.assert_close(finder.weight[1:], turned, atol=1e-3, rtol=0)


@pytest.mark.parametrize("count", [1, 3, 40])
def test_the_statistics_are_of_layouts_that_face_one_way(count):
    pose = torch.randn(SHAPE)
    layouts = torch.stack([pose.flip(2) if number % 2 else pose for number in range(count)])
    statistics = LayoutStatistics(8)
    statistics.fit(layouts)
    facing = pose if facing_score(pose, statistics.facing) > 0 else pose.flip(2)
    torch.testing.assert_close(statistics.mean, facing)
    assert statistics.deviations.max() < 1e-3


def test_a_batch_has_each_photo_cropped_and_mirrored_as_its_layout_is(run, store):
    training, reader = run.subsets(store)[0], FolderReader(run.layouts_folder, "")
    table = LayoutTable(reader, raygan.load(run.folder).system.prior.statistics.facing)
    tokenizer = tokenizer_for(run.settings.model.encoders, run.record.vocabulary)
    options = {"batch_size": len(training), "image_size": 64, "settings": run.settings.data, "layouts": table}
    batch, mirrored = MicroBatches(training, tokenizer, seed=0, phase="any", **options)[0], []
    for member, row in enumerate(training.rows.tolist()):
        layout, is_mirrored = table[member]
        (slot,) = (batch.layouts == layout).flatten(1).all(1).nonzero()
        photo = np.asarray(Crop(Decoded.of(training.split[row].image, 64, 1)).photo)
        assert (batch.pixels[slot[0]].numpy() == (photo[:, ::-1] if is_mirrored else photo)).all()
        mirrored.append(is_mirrored)
    assert 0 < sum(mirrored) < len(mirrored)


@given(st.integers(0, 12), st.integers(0, 12))
def test_a_crop_is_the_same_part_of_maps_of_any_size(top, left):
    small = torch.randn(1, 2, 16, 16)
    crop, large = (
        cropped(each, torch.tensor([[top, left]]) / 16, 0.25) for each in (small, F.interpolate(small, 64))
    )
    assert torch.equal(crop, small[..., top : top + 4, left : left + 4])
    assert torch.equal(large, F.interpolate(crop, 16))


@pytest.mark.parametrize("size", [256, 512])
def test_the_crop_that_training_draws_is_that_part_of_the_whole_picture(size):
    objective = small_objective("synthesis", {"model.generator.first_size": size}, "swift")
    generator, batch = objective.system.generator.eval(), small_batch(size=size)
    inputs = objective.prepare(batch)
    crop = objective.forward(inputs).views[0].images[0]
    whole = generator.paint(inputs.for_generator(inputs.own_text, None)._replace(corners=None), size)[-1]
    inner = np.s_[..., 16:-16, 16:-16]  # Padding changes the rim.
    torch.testing.assert_close(crop[inner], cropped(whole, inputs.corners, 64 / size)[inner])
    top, left = (inputs.corners[0] * size).long().tolist()
    photo = batch.pixels[0, top : top + 64, left : left + 64].permute(2, 0, 1) / 127.5 - 1
    torch.testing.assert_close(inputs.reals[0][0], photo)


@given(st.integers(8, 40), st.integers(8, 40))
def test_muon_evens_out_a_gradients_singular_values(rows, columns):
    left, _, right = torch.linalg.svd(torch.randn(rows, columns), full_matrices=False)
    found = orthogonalised(left * torch.logspace(0, -1.5, len(right)) @ right)
    torch.testing.assert_close(left.T @ found @ right.T, torch.eye(len(right)), atol=0.35, rtol=0)


def test_muon_trains_the_hidden_matrices_under_any_zero_stage(run, store, tmp_path):
    state = final_state(run)
    assert state["layout/learner_adam/prior.mlp.0.0.weight/momentum"].any()
    assert "layout/learner_adam/prior.last.weight/exp_avg" in state
    sharded = train_here(store, tmp_path, SHORT | {"runtime.zero_stage": 2, "last_phase": "layout"}, "swift")
    name = "layout/learner/prior.mlp.0.0.weight"
    torch.testing.assert_close(final_state(sharded)[name], state[name], atol=1e-4, rtol=0)


def test_small_photos_get_a_small_model_and_short_phases(run):
    assert run.settings.model.image_size == 64
    usual = small_objective("synthesis", recipe="swift").config.images
    assert run.settings.synthesis.images == usual / 4


def test_the_ends_of_a_morph_are_generated_pictures(run):
    model, captions = raygan.load(run.folder), ["a red bird", "blue wings and a white crown"]
    frames = model.morph(*captions, seed=1, end_seed=2, frames=2)
    for frame, caption, seed in zip(frames, captions, (1, 2), strict=True):
        assert largest_difference(frame, model.generate(caption, seed)[0]) <= 1


def test_a_model_grows_and_at_first_draws_what_it_drew(run, store, tmp_path):
    still = {
        f"{phase}.{rate}": 1e-12
        for phase in run.settings.phases
        for rate in ("learning_rate", "muon_learning_rate")
    }
    changes = SHORT | still | {"pretrained.model": str(run.folder), "max_steps": 1}
    grown = train_here(store, tmp_path / "grown", changes, "swift", resolution=256)
    small, large = (raygan.load(each.folder) for each in (run, grown))
    before, after = (
        np.asarray(each.generate("a red bird")[0].resize((16, 16)), float) for each in (small, large)
    )
    assert (large.image_size, large.edit(noise_picture(30, 20), "a red bird").size) == (256, (30, 20))
    assert np.abs(after - before).mean() < 4
    # The photos have 64 px, so fine-tuning on them drops the new layers again.
    shrunk = train_here(
        store, tmp_path / "shrunk", changes | {"pretrained.model": str(grown.folder)}, "swift"
    )
    assert (
        largest_difference(
            raygan.load(shrunk.folder).generate("a red bird")[0], small.generate("a red bird")[0]
        )
        <= 2
    )


def test_a_model_cannot_shrink_below_its_editor(store, tmp_path):
    changes = SHORT | {"max_steps": 1, "model.editor_size": 128}
    large = train_here(store, tmp_path / "large", changes, "swift", resolution=128)
    changes = SHORT | {"pretrained.model": str(large.folder), "max_steps": 1, "last_phase": "matching"}
    assert train_here(store, tmp_path / "fitted", changes, "swift").settings.model.image_size == 128
    with pytest.raises(RayganError, match="first_size=64 cannot be obeyed"):
        train_here(store, tmp_path / "shrunk", changes, "swift", resolution=64)


def test_a_model_that_gains_an_editor_keeps_its_resolution(store, tmp_path):
    plain = train_here(
        store, tmp_path / "plain", SHORT | {"max_steps": 1, "model.corrector": "none"}, "swift"
    )
    changes = SHORT | {"pretrained.model": str(plain.folder), "max_steps": 1, "last_phase": "matching"}
    tuned = train_here(store, tmp_path / "tuned", changes | {"model.editor_size": 128}, "swift")
    assert tuned.settings.model.image_size == plain.settings.model.image_size == 64


def test_a_grown_model_keeps_its_editors_size(store, tmp_path):
    small = train_here(store, tmp_path / "small", SHORT | {"max_steps": 1, "model.editor_size": 128}, "swift")
    changes = SHORT | {"pretrained.model": str(small.folder), "max_steps": 1, "last_phase": "matching"}
    assert (
        train_here(store, tmp_path / "grown", changes, "swift", resolution=256).settings.model.editor_size
        == 64
    )


def test_layouts_that_a_stop_left_unfinished_are_completed_alike(run, store, tmp_path):
    folder = copy_of(run, tmp_path / "run")
    for file in [*(folder / "layouts").glob("s*"), *folder.glob("checkpoints/[lsc]*/*")]:
        file.unlink()
    again = train_here(store, folder, SHORT, "swift")
    torch.testing.assert_close(final_state(again), final_state(run), rtol=0, atol=0)
