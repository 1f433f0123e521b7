"""`raygan export`, and running its folder without torch."""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

import raygan
from raygan.data.tokenizers import ClipTokenizer
from raygan.inference.exported import runtime
from raygan.inference.exported.noise import SeededNormal
from raygan.inference.exported.writing import export_onnx
from raygan.inference.model_folder import READY_MODELS
from raygan.networks.text_encoder import LstmEncoder
from raygan.networks.upsampling import UPSAMPLERS, transposed_conv
from raygan.seeds import MAX_SEED
from tests.pictures import largest_difference, noise_picture, turned_by_exif
from tests.processes import ROOT
from tests.training import contents, shallow_dino_file

RELEASED = Path(__file__).parent / "released/project"
# Both libraries run it: `model` is the one's model, or the other's.
CALLS = """
captions = ["bird", "A crimson bird with yelow wings, 🔥", "a red bird " * 40]
pictures = [
    *model.generate(captions, seed=4294967295, count=2),
    *model.generate("a blue bird", seed=7, truncation=0.5),
    model.edit("photo.png", "a blue bird with black wings", seed=3, strength=1.5, mask="mask.png"),
]
"""
WITHOUT_TORCH = f"""
import importlib.util, os, sys
sys.path[:0] = sys.argv[1:]
assert not any(map(importlib.util.find_spec, ("torch", "raygan", "pydantic")))
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
import raygan_onnx
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "onnxruntime" not in sys.modules
model = raygan_onnx.load(sys.argv[1])
{CALLS}
for number, picture in enumerate(pictures):
    picture.save(f"{{number}}.png")
"""


def changed_copy(source, folder, **generator):
    shutil.copytree(source, folder)
    card = json.loads((folder / "model.json").read_text())
    card["networks"]["generator"] |= generator
    card["dino"] = shallow_dino_file()
    (folder / "model.json").write_text(json.dumps(card))
    return folder


@pytest.fixture(scope="module", params=["birds", "dm-manigan"])
def exported(request, tmp_path_factory):
    """A model's folder and its export's. Each step of the prior takes seconds to convert, so it has two."""
    folder, source = tmp_path_factory.mktemp("export"), RELEASED / "runs/dm-manigan"
    if request.param == "birds":
        source = changed_copy(READY_MODELS / "birds", folder / "birds", prior_steps=2)
    export_onnx(source, folder / "onnx", lambda _: None)
    return source, folder / "onnx"


@given(st.integers(0, MAX_SEED), st.lists(st.integers(0, 50), max_size=4))
@example(MAX_SEED, [1, 128, 3, 9505])
def test_the_noise_is_torchs(seed, counts):
    random, normal = torch.Generator().manual_seed(seed), SeededNormal(seed)
    for count in counts:
        np.testing.assert_allclose(normal(count), torch.randn(count, generator=random), atol=1e-5, rtol=0)


@pytest.mark.filterwarnings("ignore::raygan.errors.UnknownWordWarning")
def test_with_its_requirements_alone_it_draws_what_the_model_draws(exported, tmp_path, monkeypatch):
    source, folder = exported
    monkeypatch.chdir(tmp_path)
    Path("photo.png").write_bytes(turned_by_exif(noise_picture(9, 6).resize((150, 100))))
    Image.new("L", Image.open("photo.png").size[::-1], 255).save("mask.png")
    (packages := tmp_path / "packages").mkdir()
    for name in re.findall(r"(?m)^\w+", (folder / "requirements.txt").read_text()):
        distribution = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in distribution.files} - {".."}:
            (packages / top).symlink_to(distribution.locate_file(top))
    subprocess.run([sys.executable, "-ISB", "-c", WITHOUT_TORCH, folder, packages], check=True)
    exec(CALLS, expected := {"model": raygan.load(source)})
    for number, picture in enumerate(expected["pictures"]):
        assert largest_difference(picture, Image.open(f"{number}.png")) <= 2


def test_it_has_the_models_card_and_no_path_of_this_machine(exported):
    source, folder = exported
    card = (folder / "README.md").read_text()
    assert ("non-commercial" if source.name == "birds" else "does not record") in card
    assert "raygan_onnx.load" in card
    assert "](../" not in card
    for content in contents(folder).values():
        assert not [path for path in (ROOT, sys.prefix, folder.parent) if str(path).encode() in content]


def test_the_command_exports_a_box_and_only_what_the_model_does(run_command):
    source, box = RELEASED / "models/gawwn", (0.3, 0.1, 0.5, 0.7)
    status, output, _ = run_command("export", source, "--format", "onnx", "--out", "onnx")
    assert (status, output.split()[0]) == (0, "onnx")
    pictures = [model.generate("a bird", box=box)[0] for model in (raygan.load(source), runtime.load("onnx"))]
    assert largest_difference(*pictures) <= 2
    with pytest.raises(raygan.RayganError, match="cannot edit"):
        runtime.load("onnx").edit(pictures[0], "a bird")
    before = contents(Path("onnx"))
    assert "not empty" in run_command("export", source, "--out", "onnx")[2]
    assert contents(Path("onnx")) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda features: features + 9 * torch.randn_like(features), "pictures differ"),
        (lambda features: features if features.sum() > 0 else -features, "ONNX cannot"),
    ],
)
def test_an_own_part_that_cannot_be_exported_is_refused(run_command, monkeypatch, tmp_path, change, message):
    def upsampler(inputs, outputs):
        conv = transposed_conv(inputs, outputs)
        conv.register_forward_hook(lambda _, __, features: change(features))
        return conv

    monkeypatch.setitem(UPSAMPLERS._parts, "mine", (upsampler, __file__))
    changed_copy(RELEASED / "models/gan-cls", tmp_path / "model", upsampling="mine")
    status, _, errors = run_command("export", "model", "--out", "onnx")
    assert (status, message in errors, Path("onnx").exists()) == (1, True, False)
    assert len(errors.splitlines()) == 2


def test_a_tokenizer_that_needs_torch_is_refused(run_command, monkeypatch):
    monkeypatch.setattr(LstmEncoder, "tokenizer", ClipTokenizer)
    status, _, errors = run_command("export", RELEASED / "models/gan-cls", "--out", "onnx")
    assert (status, "ClipTokenizer" in errors, Path("onnx").exists()) == (1, True, False)
