"""Published checkpoints, through `raygan import`."""

import json
import os
import pickle

import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import raygan
from raygan import RayganError
from raygan.files import locate
from raygan.inference.model_folder import read_encoders, read_model
from raygan.inference.published.checkpoints import read_weights as read_checkpoint
from raygan.networks.inputs import Noise
from tests.training import train_here


@pytest.fixture
def convert(run_command, shared):
    def convert(**files):
        usual = {
            "generator": "dm-gan.pth",
            "text_encoder": "text_encoder.pth",
            "vocabulary": "captions.pickle",
        }
        files = (
            {option: shared / "parity" / name for option, name in usual.items()} | {"out": "model"} | files
        )
        return run_command(
            "import", *(f"--{option.replace('_', '-')}={file}" for option, file in files.items() if file)
        )

    return convert


@pytest.mark.parametrize("together", [[0], [1], [2], [0, 1, 2]], ids=str)
@pytest.mark.parametrize("kind", ["attngan", "dm-gan"])
def test_an_imported_generator_gives_the_public_codes_values(convert, shared, kind, together):
    assert f"holds {kind} at 256 px" in convert(generator=shared / f"parity/{kind}.pth")[1]
    model, expected = raygan.load("model"), load_file(shared / f"parity/{kind}-expected.safetensors")
    captions = json.loads((shared / "parity/captions.json").read_text())
    requests = [model.builder.generation(captions[number], 0) for number in together]
    noise = Noise(
        *(torch.stack([expected[f"{number}.{name}"] for number in together]) for name in Noise._fields)
    )
    cues = model.generator_inputs(requests)._replace(noise=noise)
    stages = model.system.generator(cues)
    images = model.system.generator.images(stages)
    for row, number in enumerate(together):
        ours = {
            "tokens": torch.tensor(requests[row].tokens),
            "words": cues.text.words[row][cues.text.mask[row]],
            "sentence": cues.text.sentence[row],
            "mean": stages.condition.mean[row],
            "log_variance": stages.condition.log_variance[row],
            "image64": images[0][row],
            "image128": images[1][row, :, ::3, ::3],
            "image256": images[2][row, :, ::5, ::5],
        }
        torch.testing.assert_close(
            ours, {name: expected[f"{number}.{name}"] for name in ours}, rtol=0, atol=1e-4
        )


def test_files_from_python_2_and_data_parallel_give_the_same_model(convert, shared, tmp_path):
    words = pickle.loads((shared / "parity/captions.pickle").read_bytes())[2]
    # Protocol 2, with byte strings as Python 2 wrote them.
    entries = b"".join(b"K%cU%c%s" % (index, len(word), word.encode()) for index, word in words.items())
    (tmp_path / "old.pickle").write_bytes(b"\x80\x02](]]}(" + entries + b"u}e.")
    state = read_checkpoint(str(shared / "parity/dm-gan.pth"))
    old = {f"module.{name}": tensor for name, tensor in state.items() if "num_batches" not in name}
    torch.save(old, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    convert()
    convert(generator="old.pth", vocabulary="old.pickle", out="old")
    assert raygan.load("old").generate("a red bird") == raygan.load("model").generate("a red bird")


def test_an_imported_generator_is_fine_tuned(convert, store, tmp_path):
    convert()
    changes = {"pretrained.model": str(tmp_path / "model"), "max_steps": 1, "validation.samples": 0}
    run = train_here(store, tmp_path / "run", changes | {"synthesis.batch_size": 2}, "dm-gan")
    before, after = (read_model(folder) for folder in (locate("model"), run.model_folder))
    assert after[0].vocabulary[: len(before[0].vocabulary)] == before[0].vocabulary != after[0].vocabulary
    old, new = (system.generator.last_to_image.conv.weight for _, system in (before, after))
    assert 0 < (new - old).abs().max() < 0.003


def test_nothing_in_a_file_gets_to_run(convert, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "trap.pickle").write_bytes(pickle.dumps([[], [], Trap(), {}]))
    torch.save({"weight": Trap()}, tmp_path / "trap.pth")
    assert "it asks for posix.mkdir" in convert(vocabulary="trap.pickle")[2]
    assert "more than tensors" in convert(generator="trap.pth")[2]
    torch.save({"weight": Trap()}, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    assert "more than tensors" in convert(generator="old.pth")[2]
    assert not (tmp_path / "ran").exists()


def test_torchs_old_format_gives_the_saved_tensors_and_a_cut_file_is_refused(tmp_path):
    values, file = torch.randn(4, 6), tmp_path / "old.pth"
    saved = {"whole": values, "view": values[1:, 2:].T, "half": values.half(), "count": torch.tensor(7)}
    torch.save(saved | {"whole": torch.nn.Parameter(values)}, file, _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_checkpoint(str(file)), saved, rtol=0, atol=0)
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(RayganError, match="is damaged"):
        read_checkpoint(str(file))


def test_files_that_do_not_fit_are_refused_by_name(convert, shared, tmp_path):
    (tmp_path / "coco.pickle").write_bytes(pickle.dumps([[], [], dict(enumerate("abc")), {}]))
    torch.save(
        read_checkpoint(str(shared / "parity/attngan.pth")) | {"h_net2.extra": torch.zeros(1)},
        tmp_path / "variant.pth",
    )
    for files, cause in [
        ({"vocabulary": "coco.pickle"}, "coco.pickle has 3 words, but"),
        ({"generator": shared / "parity/text_encoder.pth"}, "not an AttnGAN or DM-GAN generator"),
        ({"text_encoder": shared / "parity/dm-gan.pth"}, "not a DAMSM text encoder"),
        ({"image_encoder": shared / "parity/dm-gan.pth"}, "not a DAMSM image encoder"),
        ({"generator": "variant.pth"}, "differs in refiners.0.extra"),
        ({"out": "."}, "not empty"),
    ]:
        assert cause in convert(**files)[2]
    assert not (tmp_path / "model").exists()


def test_published_encoders_give_the_public_networks_features(convert, tmp_path):
    inception = timm.create_model("inception_v3", num_classes=0)
    for norm in (module for module in inception.modules() if isinstance(module, torch.nn.BatchNorm2d)):
        norm.momentum = 1
        torch.nn.init.normal_(norm.bias, 2, 0.1)
    images = torch.randn(2, 3, 299, 299)
    heads = {
        "emb_features.weight": torch.randn(16, 768, 1, 1),
        "emb_cnn_code.weight": torch.randn(16, 2048) / 45,
        "emb_cnn_code.bias": torch.randn(16),
    }
    with torch.no_grad():
        inception(images)
        expected = F.linear(
            inception.eval()(images[:1]), heads["emb_cnn_code.weight"], heads["emb_cnn_code.bias"]
        )
    torch.save(inception.state_dict() | heads, tmp_path / "image.pth")
    assert "a pair of encoders" in convert(generator=None, image_encoder="image.pth", out="pair")[1]
    card, encoders = read_encoders("pair")
    assert card.vocabulary[:2] == ["belly", "white"]
    torch.testing.assert_close(encoders.image_encoder(images[:1])[1], expected, rtol=1e-2, atol=1e-2)
    assert encoders.image_encoder.to_regions.weight.equal(heads["emb_features.weight"])
