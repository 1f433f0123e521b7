"""Small runs, trained in the test's own process."""

import functools
import json
import os
import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file

from raygan.data.batches import random_batch
from raygan.files import locate
from raygan.objectives.base import build_objective
from raygan.recipes import names, resolve
from raygan.settings import flatten
from raygan.training.checkpoint_files import read_latest
from raygan.training.engine import work_alone
from raygan.training.loop import train
from raygan.training.planning import TrainRequest, begin, planned_run, with_micro_batches
from raygan.training.run import Run
from raygan.training.starting import initial_system
from tests.small_clip import clip_sizes, small_clip_file

CPU = torch.device("cpu")
PHASES = ["matching", "synthesis", "correction"]
SMALL = {
    "max_steps": 3,
    "runtime.precision": "float32",  # The default depends on the processor.
    "model.generator.width": 4,
    "model.encoders.small_width": 4,
    "model.encoders.features": 16,
    **clip_sizes(),
    "model.acm_width": 4,
    "model.corrector_width": 8,
    "model.generator.first_width": 32,
    "model.generator.prior_width": 4,
    "layout.batch_size": 4,
    "discriminator.width": 4,
    "discriminator.pyramid_width": 4,
    "logging.every_steps": 1,
    "logging.checkpoint_seconds": 0,
    **{f"{phase}.batch_size": 4 for phase in PHASES},
}
VOCABULARY_SIZE = 30
# Recipes share their matching phases, so a few stand for all.
EVERY_PHASE = [
    *((recipe, "matching") for recipe in ("dm-gan", "ma-gan-cl", "stackgan-pp-cl")),
    *(
        (recipe, phase)
        for recipe in names()
        for phase in resolve(recipe, "tiny").active_phases
        if phase != "matching"
    ),
]


def small_settings(changes=None, recipe="dm-manigan"):
    return resolve(recipe, "tiny", SMALL | (changes or {}), strict=False)


def small_words(recipe="dm-manigan"):
    """Those of SMALL that the recipe reads, for a command line."""
    read = flatten(small_settings(recipe=recipe).model_dump())
    return [f"{name}={value}" for name, value in SMALL.items() if name in read]


def small_objective(phase, changes=None, recipe="dm-manigan"):
    return build_objective(small_system(changes, recipe), small_settings(changes, recipe), phase)


def small_system(changes=None, recipe="dm-manigan"):
    return initial_system(small_settings(changes, recipe), VOCABULARY_SIZE)


def small_batch(seed=0, size=64):
    return random_batch(4, size, 18, VOCABULARY_SIZE, seed)


@functools.cache
def random_resnet_file():
    """So that no test downloads the real one."""
    import timm

    file = Path(os.environ["RAYGAN_CACHE"]) / "resnet.safetensors"
    with torch.random.fork_rng(devices=[]):
        weights = timm.create_model("resnet18").state_dict()
        torch.manual_seed(0)  # Our own values, since timm's change from release to release.
        for name, weight in weights.items():
            if weight.ndim > 1:
                torch.nn.init.kaiming_normal_(weight)
            elif name.endswith(".weight"):
                weight.fill_(0.7)
        save_file(weights, file)
    return str(file)


@functools.cache
def shallow_dino_file():
    """One random layer of DINOv2-small."""
    import transformers

    config = transformers.Dinov2Config(
        hidden_size=384, num_attention_heads=6, num_hidden_layers=1, image_size=518
    )
    folder = Path(os.environ["RAYGAN_CACHE"]) / "dino"
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.Dinov2Model(config).save_pretrained(folder)
    return str(folder / "model.safetensors")


def train_here(
    store,
    out,
    changes=None,
    recipe="dm-manigan",
    report=lambda _: None,
    device=CPU,
    reuse_from=(),
    warn=lambda _: None,
    strict=False,
    **asked,
):
    work_alone(device)
    if recipe.startswith("swift"):
        changes = {"pretrained.resnet": random_resnet_file()} | (changes or {})
    if recipe == "swift" and not strict:
        changes = {"pretrained.dino": shallow_dino_file(), "data.synonyms": False} | changes
    if recipe == "galip":
        changes = {"pretrained.clip": small_clip_file()} | (changes or {})
    # A model to fine-tune fixes these.
    fixed = ("model.",) if "pretrained.model" in (changes or {}) else ()
    small = {name: value for name, value in SMALL.items() if not name.startswith(fixed)}
    request = TrainRequest(
        recipe, str(store.path), str(out), "tiny", overrides=small | (changes or {}), strict=strict, **asked
    )
    with planned_run(request, default_size=None) as planned:
        run = with_micro_batches(planned, 1)
        begin(run, reuse_from)
        train(run, device, report, warn)
    return run


def open_run(folder):
    return Run.open(locate(folder))


def copy_of(run, folder):
    shutil.copytree(run.folder.path, folder, dirs_exist_ok=True)
    return folder


def final_state(run):
    """Every tensor of each phase's last checkpoint."""
    return {
        f"{phase}/{name}": tensor
        for phase in run.settings.active_phases
        for name, tensor in read_latest(run, phase).items()
    }


def metrics(run):
    return [json.loads(line) for line in run.metrics_file.read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}
