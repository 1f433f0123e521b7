"""Models in Hugging Face repositories."""

import json
from pathlib import Path

import pytest
from huggingface_hub import constants
from PIL import Image

import raygan
from raygan import RayganError
from raygan.inference.model_folder import read_encoders
from tests.hub import TOKEN, hub_server
from tests.pictures import largest_difference
from tests.serving import pictures_in, served_here
from tests.training import contents, train_here

RELEASED = Path(__file__).parent / "released/project"
RUN, OTHER = RELEASED / "runs/dm-manigan", RELEASED / "models/gan-cls"
CAPTION = "a red bird"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with hub_server(tmp_path / "hf") as server:
        server.upload("me/birds", RUN / "model")
        yield server


def drawn(location):
    return raygan.load(location).generate(CAPTION)


def test_a_repository_may_hold_a_model_a_run_or_encoders(hub):
    hub.upload("me/run", RUN)
    hub.upload("me/pair", RUN / "encoders")
    assert drawn("hf://me/birds") == drawn("hf://me/run/") == drawn(RUN)
    assert drawn("hf://me/run/best") == drawn(RUN / "best")
    assert not [path for _, path in hub.asked if "checkpoints" in path]
    assert read_encoders("hf://me/pair")[0] == read_encoders(RUN)[0]


def test_a_branch_is_followed_and_a_tag_stays(hub):
    hub.upload("me/birds", RUN / "model", "v1")
    assert drawn("hf://me/birds") == drawn(RUN)
    hub.upload("me/birds", OTHER)
    assert drawn("hf://me/birds") == drawn(OTHER)
    assert drawn("hf://me/birds@v1") == drawn(RUN)


def test_it_is_downloaded_once_and_then_loads_offline(hub, monkeypatch):
    hub.upload("me/run", RUN)
    expected = drawn("hf://me/run")
    hub.asked.clear()
    assert drawn("hf://me/run") == expected
    assert {method for method, _ in hub.asked} == {"HEAD"}
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert drawn("hf://me/run") == expected
    with pytest.raises(RayganError, match="cannot be reached"):
        raygan.load("hf://me/birds")


def test_a_private_repository_needs_the_token(hub, monkeypatch):
    hub.private.add("me/birds")
    with pytest.raises(RayganError, match="hf auth login"):
        raygan.load("hf://me/birds")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert drawn("hf://me/birds") == drawn(RUN)


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("hf://birds", "hf://OWNER/NAME"),
        ("hf://me/brids", "does not exist"),
        ("hf://me/birds@v9", "branch, tag or commit"),
        ("hf://me/birds/other", "holds no model"),
    ],
)
def test_a_wrong_url_is_explained(hub, url, message):
    with pytest.raises(RayganError, match=message):
        raygan.load(url)


def test_commands_take_it_and_write_nothing_into_its_cache(hub, run_command, finished_run, store, tmp_path):
    hub.upload("me/birds", finished_run.model_folder)
    status, output, _ = run_command("generate", "hf://me/birds", CAPTION, "--out", "pictures")
    assert (status, json.loads(Image.open(output.strip()).info["Comment"])["model"]) == (0, "birds")
    served = served_here("hf://me/birds").images.generate(prompt=CAPTION, extra_body={"seed": 0})
    assert largest_difference(pictures_in(served)[0], Image.open(output.strip())) <= 1
    before = contents(tmp_path / "hf/hub/models--me--birds")
    words = ["--data", store.path, "--samples", 2, "--scores", "body_colour", "--tasks", "text", "--json"]
    assert "text" in json.loads(run_command("evaluate", "hf://me/birds", *words)[1])["tasks"]
    changes = {"pretrained.model": "hf://me/birds", "max_steps": 1, "last_phase": "matching"}
    assert train_here(store, tmp_path / "tuned", changes).settings.pretrained.model == "hf://me/birds"
    assert not train_here(store, tmp_path / "tuned", changes).phases_left()
    assert contents(tmp_path / "hf/hub/models--me--birds") == before
