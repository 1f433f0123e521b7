import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from raygan.data.batches import random_batch
from raygan.losses.adversarial import NonSaturating, other_class
from raygan.networks.discriminators import advance_spectral_norms
from tests.training import (
    EVERY_PHASE,
    PHASES,
    VOCABULARY_SIZE,
    small_batch,
    small_objective,
)


def objective_for(phase, changes=None, recipe="dm-manigan"):
    return small_objective(phase, changes, recipe)


def trainable(networks):
    return {name: weight for name, weight in networks.named_parameters() if weight.requires_grad}


def reached(term, networks):
    weights = trainable(networks)
    gradients = torch.autograd.grad(term, list(weights.values()), retain_graph=True, allow_unused=True)
    return {name for name, grad in zip(weights, gradients, strict=True) if grad is not None and grad.any()}


@pytest.mark.parametrize(
    ("recipe", "phase", "changes"),
    [
        *((recipe, phase, {}) for recipe, phase in EVERY_PHASE),
        (
            "dm-manigan",
            "correction",
            {"model.acm": False, "loss.copy_penalty": 1, "correction.photo_dropout": 0.25},
        ),
        ("ecagan", "synthesis", {"matching.contrastive": 1, "loss.contrastive": 0.2}),
        ("attngan", "synthesis", {"discriminator.kind": "capsule", "loss.blended_captions": 1}),
        ("controlgan", "synthesis", {"loss.blended_captions": 1, "loss.contrastive": 0.2}),
        (
            "gan-cls",
            "synthesis",
            {"model.generator.upsampling": "content-aware", "model.generator.self_attention": True},
        ),
        ("ma-gan-cl", "synthesis", {"loss.pyramid": 1, "loss.stillness": 1, "discriminator.shift": 0.1}),
        ("gan-int-cls", "synthesis", {"loss.pyramid": 1, "discriminator.shift": 0.1}),
        ("dm-gan", "correction", {"model.corrector": "masked", "correction.swapped_captions": 1}),
        ("gawwn", "synthesis", {"discriminator.realism_head": True, "discriminator.norm": "spectral"}),
        ("dm-gan", "correction", {"model.corrector": "stage-two", "model.generator.activation": "relu"}),
        (
            "filmed-gan",
            "correction",
            {"model.corrector": "stage-two", "loss.perceptual": 1},
        ),
    ],
)
def test_every_term_reaches_a_weight_and_every_weight_is_reached(recipe, phase, changes):
    objective = objective_for(phase, changes, recipe)
    inputs = objective.prepare(small_batch(size=objective.image_size))
    outputs = objective.forward(inputs)
    sides = [
        (objective.trainable, objective.losses),
        (objective.discriminators, objective.discriminator_losses),
    ]
    for networks, terms in sides[: 2 if objective.discriminators else 1]:
        weights = {name: reached(term, networks) for name, term in terms(inputs, outputs).items()}
        assert all(weights.values()), weights
        # A corrector that is used for edits alone never meets a missing photo.
        is_idle = phase == "correction" and "correction.photo_dropout" not in changes
        idle = {name for name in trainable(networks) if is_idle and name.endswith("no_photo")}
        assert set.union(*weights.values()) == set(trainable(networks)) - idle


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("dm-manigan", "kl damsm perceptual pixel"),
        ("ecagan", "kl damsm perceptual"),
        ("ma-gan-cl", "kl damsm contrastive"),
        ("stackgan-pp-cl", "kl contrastive"),
        ("controlgan", "kl damsm perceptual word_level"),
        ("gan-cls-capsule", ""),
        ("gan-int-cls", "blended_captions"),
        ("filmed-gan", "kl total_variation"),
        ("swift", "adversarial_pyramid adversarial_crop_pyramid colour feature_matching"),
        ("swift-1", "damsm adversarial_pyramid stillness"),
        ("text-edit", "kl ranking reconstruction"),
    ],
)
def test_a_recipe_has_its_papers_terms(recipe, expected):
    objective = objective_for("synthesis", None, recipe)
    task = objective.prepare(small_batch(size=objective.image_size))
    stages = {f"adversarial_{size}" for size in objective.sizes}
    assert set(objective.losses(task, objective.forward(task))) == stages | set(expected.split())


def test_a_sure_discriminator_still_gives_gradients():
    logits = torch.full((2,), -200.0, requires_grad=True)
    for loss in map(torch.sum, NonSaturating().discriminator(logits, -logits)):
        assert loss.isfinite()
        assert (torch.autograd.grad(loss, logits)[0] == -1).all()


@given(st.lists(st.integers(0, 2), min_size=2, max_size=9))
def test_a_wrong_caption_is_never_of_the_same_class(classes):
    classes = torch.tensor(classes)
    other, exists = other_class(classes)
    assert torch.equal(classes[other] != classes, exists)
    assert exists.all() if len(classes.unique()) > 1 else not exists.any()


@pytest.mark.parametrize("phase", PHASES)
def test_a_batch_of_one_class_has_finite_losses(phase):
    objective = objective_for(phase)
    inputs = objective.prepare(small_batch()._replace(classes=torch.zeros(4)))
    outputs = objective.forward(inputs)
    terms = objective.losses(inputs, outputs) | objective.discriminator_losses(inputs, outputs)
    sum(terms.values()).backward()
    assert all(term.isfinite() for term in terms.values())
    assert all(weight.grad.isfinite().all() for weight in objective.trainable.parameters())


def test_an_editor_also_trains_without_photos_and_with_other_classes_captions():
    objective = objective_for(
        "synthesis",
        {"synthesis.photo_dropout": 0.25, "synthesis.swapped_captions": 0.5, "loss.swapped_pull": 0.125},
    )
    batch = random_batch(8, 64, 18, VOCABULARY_SIZE)
    task = objective.prepare(batch)
    assert task.has_photo.tolist() == [False] * 2 + [True] * 6
    assert (task.text_classes != batch.classes).tolist() == [False] * 2 + [True] * 4 + [False] * 2
    assert task.sample_weights.tolist() == [0] * 2 + [0.125] * 4 + [1] * 2
    assert torch.equal(task.views[0].sentence, task.own_text.sentence[task.text_classes])


def test_spectral_norm_moves_only_when_advanced_and_converges():
    discriminator = objective_for("synthesis").discriminators["16"]
    conv = discriminator.lower[0][0]
    with torch.no_grad():
        conv.parametrizations.weight.original.normal_()
    before = conv.weight.clone()
    conv(torch.randn(2, 3, 16, 16))
    assert torch.equal(conv.weight, before)
    for _ in range(100):
        advance_spectral_norms(discriminator)
    assert torch.linalg.matrix_norm(conv.weight.flatten(1), 2).item() == pytest.approx(1, abs=1e-3)
