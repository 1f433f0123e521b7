"""Each recipe from training to serving, and parts of the user's own."""

import pytest
import torch

import raygan
from raygan import RayganError
from raygan.data.prepare import prepare
from raygan.data.records import Record
from raygan.evaluation.columns import WITHOUT_DOWNLOADS
from raygan.evaluation.evaluate import Evaluation, Plan
from raygan.inference.model import Model
from raygan.inference.model_folder import read_model
from raygan.recipes import names, resolve
from raygan.recipes.ablation import read_ablation
from tests.pictures import largest_difference, noise_picture, saved
from tests.processes import ROOT
from tests.serving import pictures_in, served_here
from tests.training import final_state, train_here

SHORT = {
    "matching.images": 4,
    "layout.images": 4,
    "synthesis.cooldown": 0,
    "max_steps": 2,
    "validation.samples": 2,
}


def test_all_the_published_systems_are_recipes():
    assert len(set(names()) - {"swift", "swift-1"}) == 20


@pytest.mark.parametrize("recipe", names())
def test_a_recipe_trains_resumes_draws_is_scored_and_is_served(split_store, tmp_path, recipe):
    start = {"max_steps": 1, "last_phase": "synthesis"}
    train_here(split_store, tmp_path / "resumed", SHORT | start, recipe)
    run = train_here(split_store, tmp_path / "resumed", SHORT, recipe)
    whole = train_here(split_store, tmp_path / "whole", SHORT | {"logging.checkpoint_seconds": 600}, recipe)
    torch.testing.assert_close(final_state(run), final_state(whole), rtol=0, atol=0)

    model, unfolded, photo = (
        raygan.load(run.folder),
        Model(*read_model(run.model_folder)),
        noise_picture(50, 30),
    )
    client, drawn = served_here(run.folder), []
    if model.can_generate:
        served = pictures_in(client.images.generate(prompt="a red bird", extra_body={"seed": 3}))
        together = unfolded.generate(["a red bird", "a blue bird with red wings"], seed=3)
        drawn.append([*model.generate("a red bird", seed=3), together[0], *served])
    if model.can_edit:
        served = pictures_in(
            client.images.edit(image=saved(photo), prompt="a red bird", extra_body={"seed": 3})
        )
        drawn.append([model.edit(photo, "a red bird", 3), unfolded.edit(photo, "a red bird", 3), *served])
    assert drawn
    assert all(largest_difference(first, other) <= 1 for first, *others in drawn for other in others)

    (card,) = Evaluation([str(run.folder)], Plan(str(split_store.path), 6, scores=WITHOUT_DOWNLOADS)).run()
    assert ("text" in card.tasks, "edit" in card.tasks) == (model.can_generate, model.can_edit)
    assert all("body_colour" in rows["model"] for rows in card.tasks.values())


def test_gawwn_takes_a_box_and_needs_data_with_boxes(store, tmp_path):
    model = raygan.load(train_here(store, tmp_path / "run", SHORT, "gawwn").folder)
    assert model.generate("a bird", box=(0, 0, 0.5, 0.5)) != model.generate(
        "a bird", box=(0.5, 0.5, 0.5, 0.5)
    )
    with pytest.raises(RayganError, match="does not fit"):
        model.generate("a bird", box=(10, 10, 40, 40))
    boxless = prepare([Record("a", "train", saved(noise_picture(9, 9)), ["a bird"])], tmp_path / "boxless")
    with pytest.raises(RayganError, match="needs a box"):
        train_here(boxless, tmp_path / "other", SHORT, "gawwn")


@pytest.mark.parametrize("name", ["dm-manigan", "ecagan", "capsule", "contrastive", "text-edit"])
def test_an_ablations_rows_all_differ(name):
    rows = [resolve(row.recipe, "paper", row.settings) for row in read_ablation(name).rows.values()]
    assert len({row.model_dump_json(exclude={"recipe"}) for row in rows}) == len(rows) > 1


def test_cocos_own_settings():
    settings = resolve(str(ROOT / "jobs/dm-gan-coco.yaml"), "paper")
    assert (settings.loss.damsm, settings.model.generator.residual_blocks, settings.data.words) == (50, 3, 12)
    assert (settings.synthesis.batch_size, settings.synthesis.epochs) == (16, 200)
