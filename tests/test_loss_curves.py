"""Seeded float32 loss curves. After a deliberate change, `python -m tests.test_loss_curves` records them."""

import json
import os
import tempfile
from pathlib import Path

import pytest
import torch

from raygan.data.prepare import prepare
from raygan.data.sources import drawn
from raygan.recipes import names
from tests.training import metrics, random_resnet_file, train_here

FILE = Path(__file__).with_name("loss_curves.json")
SHORT = {"max_steps": 4, "validation.samples": 0, "logging.checkpoint_seconds": 600}
# Adam's first steps follow each gradient's sign, so at higher rates rounding would soon decide the curve.
SHORT |= {f"{phase}.learning_rate": 2e-4 for phase in ("synthesis", "correction")}
TOLERANCES = (0.005, 0.02, 0.1, 0.1)  # By step. Processors round differently, and a GAN amplifies that.
CASES = {recipe: (recipe, {}) for recipe in names()} | {
    "df-gan": ("df-gan", {"loss.penalty_every": 1}),  # So that every term is logged at every step.
    "swift": (
        "swift",
        {"model.generator.first_size": 256}
        | {f"synthesis.{kind}_learning_rate": 2e-4 for kind in ("muon", "discriminator")},
    ),
    "manigan, as published": ("manigan", {"protocol": "paper"}),
    "dm-manigan, correcting text": (
        "dm-manigan",
        {"correction.photo_dropout": 0.25, "loss.contrastive": 0.2},
    ),
    "gan-int-cls, projected": ("gan-int-cls", {"loss.pyramid": 1, "discriminator.shift": 0.1}),
    "text-edit, accumulating": ("text-edit", {"micro_batches": 2}),
}


def curves(store, folder, case):
    recipe, changes = CASES[case]
    resnet = {"pretrained.resnet": random_resnet_file()} if "loss.pyramid" in changes else {}
    found = {}
    for line in metrics(train_here(store, folder, SHORT | changes | resnet, recipe)):
        for name in filter(lambda name: name.startswith("loss/"), line):
            found.setdefault(f"{line['phase']} {name}", []).append(float(f"{line[name]:.5g}"))
    return found


@pytest.mark.parametrize("case", CASES)
def test_the_losses_are_the_recorded_ones(store, tmp_path, case):
    found, recorded = curves(store, tmp_path, case), json.loads(FILE.read_text())[case]
    assert found.keys() == recorded.keys()
    for step, tolerance in enumerate(TOLERANCES):
        expected = {name: curve[step] for name, curve in recorded.items()}
        at_step = {name: curve[step] for name, curve in found.items()}
        assert at_step == pytest.approx(expected, rel=tolerance, abs=tolerance / 10)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RAYGAN_CACHE"] = scratch
        records = list(drawn.read(1))
        store = prepare([*records[:440:11], *records[-2:]], Path(scratch, "store"))
        cases = {case: curves(store, Path(scratch, case), case) for case in CASES}
    blocks = (
        f"{json.dumps(case)}: {{\n" + ",\n".join(f' "{name}": {curve}' for name, curve in own.items()) + "\n}"
        for case, own in cases.items()
    )
    FILE.write_text("{\n" + ",\n".join(blocks) + "\n}\n")
