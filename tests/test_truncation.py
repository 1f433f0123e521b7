import json
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import raygan
from raygan import RayganError
from raygan.inference import truncation as truncating
from tests.pictures import largest_difference
from tests.serving import api_here, pictures_in, served_here
from tests.training import copy_of

CAPTION = "a red bird"


@pytest.fixture(scope="module")
def model(finished_run):
    return raygan.load(finished_run.folder)


def truncate(noise, truncation):
    return torch.from_numpy(truncating.truncate(noise.numpy(), truncation))


@given(st.lists(st.floats(-50, 50, width=32), min_size=2, max_size=20), st.floats(0, 1))
def test_truncated_noise_is_bounded_and_keeps_its_order_and_sign(values, truncation):
    noise = torch.tensor(sorted(values))
    truncated = truncate(noise, truncation)
    assert truncated.abs().max() <= 2 * truncation * (1 + 1e-6)
    assert (truncated.diff() >= 0).all()
    assert (truncated * noise >= 0).all()


def test_it_has_the_quantiles_of_torchs_truncated_normal():
    random = torch.Generator().manual_seed(0)
    ours = truncate(torch.randn(200_000, generator=random), 0.88)
    expected = 0.88 * torch.nn.init.trunc_normal_(torch.empty(200_000), a=-2, b=2, generator=random)
    levels = torch.linspace(0, 1, 21)
    torch.testing.assert_close(ours.quantile(levels), expected.quantile(levels), atol=0.02, rtol=0)


def test_only_z_is_truncated_and_each_request_has_its_own_value(model):
    requests = [model.builder.generation(CAPTION, 3, truncation=value) for value in (None, 0.5, 0)]
    z, epsilon = model.generator_inputs(requests).noise
    assert torch.equal(z[1], truncate(z[0], 0.5))
    assert z[0].abs().max() > z[1].abs().max() > z[2].abs().max() == 0
    assert (epsilon == epsilon[0]).all()


def test_a_morph_stays_within_the_bound_and_ends_in_the_truncated_pictures(model):
    noises = []
    with model.system.generator.register_forward_pre_hook(lambda _, given: noises.append(given[0].noise.z)):
        frames = model.morph(CAPTION, seed=1, end_seed=2, frames=9, truncation=0.2)
    assert torch.cat(noises).abs().max() <= 0.4
    for frame, seed in ((frames[0], 1), (frames[-1], 2)):
        assert largest_difference(frame, *model.generate(CAPTION, seed, truncation=0.2)) <= 1


@pytest.mark.parametrize("value", [-0.1, 1.5, math.nan, math.inf])
def test_a_value_out_of_range_is_refused(model, run_command, finished_run, value):
    for draw in (model.generate, model.stream, model.morph):
        with pytest.raises(RayganError, match="from 0 to 1"):
            draw(CAPTION, truncation=value)
    status, _, errors = run_command("evaluate", finished_run.folder, "--truncation", value)
    assert status == 1
    assert "from 0 to 1" in errors


def test_the_commands_record_it(model, run_command, finished_run, tmp_path):
    def written(command, out, *more):
        status, output, errors = run_command(command, finished_run.folder, CAPTION, "--out", out, *more)
        assert status == 0, errors
        picture = Image.open(output.strip())
        return picture, json.loads(picture.info["Comment"])

    for command, out in (("morph", "strip.png"), ("generate", "pictures")):
        plain, note = written(command, out)
        assert "truncation" not in note
        plain.load()
        picture, note = written(command, out, "--truncation", 0)
        assert note["truncation"] == 0
        assert largest_difference(picture, plain) > 0
    assert largest_difference(picture, *model.generate(CAPTION, truncation=0)) == 0


def test_the_server_draws_pythons_picture(model, finished_run):
    client = served_here(finished_run.folder)
    (picture,) = pictures_in(client.images.generate(prompt=CAPTION, extra_body={"seed": 5, "truncation": 0}))
    assert largest_difference(picture, *model.generate(CAPTION, 5, truncation=0)) == 0
    assert largest_difference(picture, *model.generate(CAPTION, 5)) > 0
    reply = api_here(finished_run.folder).post(
        "/v1/images/generations", json={"prompt": CAPTION, "truncation": 2}
    )
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, "truncation")


def test_scores_record_it_and_are_saved_apart(run_command, finished_run, split_store, tmp_path):
    run = copy_of(finished_run, tmp_path / "run")
    options = ["--data", split_store.path, "--samples", 8, "--scores", "pixel_diversity,pixel_distance"]

    def card(*more):
        return json.loads(run_command("evaluate", run, *options, "--json", *more)[1])

    plain, truncated = card()["tasks"], card("--truncation", 0)["tasks"]
    before, after = (tasks["text"].pop("model")["pixel_diversity"] for tasks in (plain, truncated))
    assert after["protocol"] == before["protocol"] | {"truncation": 0} != before["protocol"]
    assert after["value"] != before["value"]
    assert truncated == plain  # The reference rows, and the edits.
    assert "--truncation applies only" in card("--tasks", "edit", "--truncation", 0)["left_out"][0]
    assert run_command("compare", run, *options, "--truncation", 0.5, "--out", "report.html")[0] == 0
    assert "truncation 0.5" in (tmp_path / "report.html").read_text()
