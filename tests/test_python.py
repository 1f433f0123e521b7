"""`raygan.prepare`, `raygan.train` and the rest, as a program calls them."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import raygan
from raygan import devices
from raygan.cluster.connection import confining_environment, in_turn
from raygan.recipes import parse_overrides
from raygan.settings import nest
from raygan.training.checks import build_networks
from tests.pictures import noise_picture
from tests.processes import ROOT
from tests.training import PHASES, copy_of, metrics, small_settings, small_words

pytestmark = pytest.mark.usefixtures("run_command")  # An empty folder, and no embedded Ray.
SCORES = ["r_precision", "body_colour"]


def test_prepare_returns_what_the_command_prints(run_command, tmp_path, capsys):
    (photos := tmp_path / "photos").mkdir()
    for number in range(3):
        noise_picture(20 + number, 20).save(photos / f"{number}.png")
        (photos / f"{number}.txt").write_text("a bird")
    with ThreadPoolExecutor() as pool:
        result = pool.submit(raygan.prepare, photos, tmp_path / "store", progress=False).result()
    assert capsys.readouterr() == ("", "")
    assert (result.images, os.fspath(result)) == (3, str(tmp_path / "store"))
    printed = json.loads(run_command("prepare", photos, "other", "--json")[1])
    assert printed == vars(result) | {"path": str(tmp_path / "other")}


def test_a_runs_result_is_taken_wherever_a_model_is(run_command, store, finished_run, tmp_path):
    out = copy_of(finished_run, tmp_path / "run")
    settings = nest(parse_overrides(small_words()) | {"model.generator.width": np.int64(4)})
    run = raygan.train("dm-manigan", data=store.path, out=out, steps=np.int64(3), settings=settings)
    assert (run.model, run.steps) == (str(out / "model"), dict.fromkeys(PHASES, 3))
    assert (run.metrics, run.settings["model.generator.width"]) == (metrics(finished_run), 4)
    assert len(raygan.load(run).generate("a bird")) == 1

    card = raygan.evaluate(run, samples=4, scores=SCORES, tasks="text", device="cpu")
    words = ["--samples", 4, "--scores", ",".join(SCORES), "--tasks", "text", "--json"]
    printed = json.loads(run_command("evaluate", out, *words)[1])["tasks"]["text"]["model"]
    assert card.scores == {"text": {name: printed[name]["value"] for name in SCORES}}
    comparison = raygan.compare(
        {"mine": [run]}, samples=4, scores=SCORES, tasks="text", latex=tmp_path / "a.tex"
    )
    assert comparison.tasks["text"]["mine"]["body_colour"].mean == card.scores["text"]["body_colour"]
    assert "mine" in (tmp_path / "a.tex").read_text()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: raygan.train("dm-gan", "drawn", "run", size="huge"), "size='huge'.*'tiny' or 'paper'"),
        (lambda: raygan.train("dm-gan", "drawn", "run", device="cuda"), "'gpu' or 'cpu'"),
        (lambda: raygan.train("dm-gan", "drawn", "run", steps=0), "max_steps=0"),
        (lambda: raygan.train("dm-gan", "drawn", "run", workers=(8, 2)), "a range such as"),
        (lambda: raygan.train("dm-gan", "drawn", "run", resolution=0), "resolution is 0"),
        (lambda: raygan.train("dm-gan", "drawn", None), "Bad argument out=None"),
        (lambda: raygan.train("dm-gan", "drawn", "run", settings={"loss": {"kll": 1}}), "mean loss.kl"),
        (lambda: raygan.prepare("drawn", "store", photo_side=1), "from 16"),
        (lambda: raygan.evaluate("run", split="train"), "split='train'"),
        (lambda: raygan.evaluate("run", scores="fdi"), "Did you mean fid"),
        (lambda: raygan.sweep({"recipe": "dm-gan", "serach": {}}, "drawn", "a"), "Did you mean search"),
    ],
)
def test_a_bad_argument_is_named_before_anything_is_written(call, cause, tmp_path):
    with pytest.raises(raygan.RayganError, match=cause):
        call()
    assert not list(tmp_path.iterdir())


def test_a_misspelt_argument_is_a_type_error():
    with pytest.raises(TypeError, match="Did you mean 'steps'"):
        raygan.train("dm-gan", "drawn", "run", step=3)


def test_the_programs_random_state_and_gpus_are_left_alone(monkeypatch):
    state = torch.get_rng_state()
    build_networks(small_settings({"seed": 5}))
    assert torch.equal(torch.get_rng_state(), state)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    with devices.without_gpus():
        assert (devices.best_device().type, os.environ["CUDA_VISIBLE_DEVICES"]) == ("cpu", "3")


def test_threads_take_turns_when_each_would_start_a_ray():
    entered = threading.Event()

    def enter():
        with in_turn():
            entered.set()

    with ThreadPoolExecutor() as pool, in_turn():
        pool.submit(enter)
        assert not entered.wait(0.2)
    assert entered.is_set()


PROGRAM = """
import json, sys
import ray, raygan

ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=10**8, log_to_driver=False)

@ray.remote  # It keeps one of the two cores while it waits.
def train(data, out, settings):
    return raygan.train("gan-cls", data, out, steps=1, settings=json.loads(settings))

run = ray.get(train.remote(*sys.argv[1:]))
print(json.dumps([run.settings["size"], run.steps, ray.is_initialized()]))
"""


def test_a_task_of_the_users_own_ray_trains_at_this_machines_size(store, tmp_path):
    settings = {"last_phase": "matching", "matching.batch_size": 4}
    command = [sys.executable, "-c", PROGRAM, str(store.path), tmp_path / "run", json.dumps(settings)]
    environment = os.environ | confining_environment(tmp_path) | {"RAY_worker_niceness": "0"}
    result = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout.splitlines()[-1]) == ["tiny", {"matching": 1}, True]
