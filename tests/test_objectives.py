import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from raygan.networks.discriminator import Discriminator, advance_spectral_norms

from raygan.losses.adversarial import discriminator_loss, generator_loss, other_class
from raygan.objectives import OBJECTIVES
from raygan.training.bench import random_batch
from tests.training import PHASES, VOCABULARY_SIZE, small_batch, small_settings, small_system


def objective_for(phase, changes=None):
    return OBJECTIVES[phase](small_system(changes), small_settings(changes))


def reached(term, networks):
    weights = dict(networks.named_parameters())
    gradients = torch.autograd.grad(term, list(weights.values()), retain_graph=True, allow_unused=True)
    return {name for name, grad in zip(weights, gradients, strict=True) if grad is not None and grad.any()}


@pytest.mark.parametrize(
    ("phase", "changes"),
    [
        *((phase, {"loss.copy_penalty": 1}) for phase in PHASES),
        ("synthesis", {"model.acm": False}),
        ("correction", {"model.acm": False}),
    ],
)
def test_every_term_reaches_a_weight_and_every_weight_is_reached(phase, changes):
    objective = objective_for(phase, changes)
    inputs = objective.prepare(small_batch())
    outputs = objective.forward(inputs)
    sides = [
        (objective.learner, objective.learner_terms),
        (objective.discriminators, objective.discriminator_terms),
    ]
    for networks, terms in sides[: 1 if phase == "matching" else 2]:
        weights = {name: reached(term, networks) for name, term in terms(inputs, outputs).items()}
        assert all(weights.values()), weights
        assert set.union(*weights.values()) == set(dict(networks.named_parameters()))


def test_dm_manigan_has_every_term():
    objective = objective_for("synthesis")
    task = objective.prepare(small_batch())
    stages = {f"adversarial_{size}" for size in (16, 32, 64)}
    assert set(objective.learner_terms(task, objective.forward(task))) == stages | {
        "kl",
        "damsm",
        "perceptual",
        "pixel",
    }


def test_a_sure_discriminator_still_gives_gradients():
    logits = torch.full((2,), -200.0, requires_grad=True)
    for loss in (
        generator_loss(logits, logits),
        discriminator_loss(logits, logits, *[-logits] * 3, torch.ones(2)),
    ):
        assert loss.isfinite()
        assert (torch.autograd.grad(loss, logits)[0] < -0.5).all()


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
    terms = objective.learner_terms(inputs, outputs) | objective.discriminator_terms(inputs, outputs)
    sum(terms.values()).backward()
    assert all(term.isfinite() for term in terms.values())
    assert all(weight.grad.isfinite().all() for weight in objective.learner.parameters())


def test_an_editor_also_trains_without_photos_and_with_other_classes_captions():
    objective = objective_for(
        "synthesis",
        {"synthesis.photo_dropout": 0.25, "synthesis.swapped_captions": 0.5, "loss.swapped_pull": 0.125},
    )
    batch = random_batch(8, 64, 18, VOCABULARY_SIZE)
    task = objective.prepare(batch)
    assert task.has_photo.tolist() == [False] * 2 + [True] * 6
    assert (task.text_classes != batch.classes).tolist() == [False] * 2 + [True] * 4 + [False] * 2
    assert task.pull.tolist() == [0] * 2 + [0.125] * 4 + [1] * 2
    assert torch.equal(task.text.sentence, task.own_sentence[task.text_classes])


def test_spectral_norm_moves_only_when_advanced_and_converges():
    judge = Discriminator(16, 4, 8)
    conv = judge.trunk[0]
    with torch.no_grad():
        conv.parametrizations.weight.original.normal_()
    before = conv.weight.clone()
    judge(torch.randn(2, 3, 16, 16), torch.arange(2), torch.randn(2, 8))
    assert torch.equal(conv.weight, before)
    for _ in range(100):
        advance_spectral_norms(judge)
    assert torch.linalg.matrix_norm(conv.weight.flatten(1), 2).item() == pytest.approx(1, abs=1e-3)
