"""The embedded Ray, which stays on loopback."""

import json
import os
import random
import shutil
import signal
import time
from pathlib import Path

import psutil
import pytest
import torch
from PIL import Image

import raygan
from raygan.evaluation.evaluate import Evaluation, Plan
from tests.pictures import largest_difference
from tests.processes import addresses_in_use, kill_all, start, start_training, training_workers, wait_until
from tests.training import final_state, metrics, open_run, small_words, train_here


def test_two_workers_equal_one_that_accumulates_and_ray_stays_on_this_machine(store, tmp_path):
    (tmp_path / "home").mkdir()
    process = start_training(store, tmp_path / "two", "--workers", 2, HOME=str(tmp_path / "home"))
    addresses = set()
    while process.poll() is None:
        addresses |= addresses_in_use(process)
        time.sleep(0.2)
    _, errors = process.communicate()
    assert process.returncode == 0, errors
    assert "with 2 CPU workers" in errors
    assert "correction  step 3/3" in errors
    assert addresses
    assert all(address.is_loopback for address in addresses), addresses
    assert not [path for path in (tmp_path / "home").iterdir() if "ray" in path.name]

    one = train_here(store, tmp_path / "one", {"micro_batches": 2})
    two = open_run(tmp_path / "two")
    torch.testing.assert_close(final_state(two), final_state(one), rtol=1e-4, atol=1e-5)
    assert metrics(two)[-1]["loss/damsm"] == pytest.approx(metrics(one)[-1]["loss/damsm"], rel=1e-4)


def test_a_run_outlasts_kills_and_saves_before_a_stop(store, tmp_path):
    out = tmp_path / "run"
    lengths = {"max_steps": 10**6, "matching.images": 12, "correction.images": 12, "logging.every_steps": 3}
    words, chance = [f"{name}={value}" for name, value in lengths.items()], random.Random(0)

    def steps_saved():
        return open_run(out).steps_done("synthesis") if (out / "run.json").exists() else 0

    def after_two_saves(process):
        """At this size a save is nearly always under way."""
        before = steps_saved()
        wait_until(lambda: steps_saved() > before + 3, process)
        time.sleep(chance.random() / 2)

    process = start_training(store, out, *words)
    after_two_saves(process)
    kill_all(training_workers(process))
    wait_until(lambda: not training_workers(process), process)
    after_two_saves(process)
    family, workers = process.children(recursive=True), training_workers(process)
    process.kill()
    _, alive = psutil.wait_procs(workers, timeout=60)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
    kill_all(family)  # Ray's agents take a minute to notice by themselves.
    assert "A worker died" in process.communicate(timeout=60)[1]

    corrupt = Path(open_run(out).checkpoint_file("synthesis", steps_saved()).path)
    corrupt.write_bytes(corrupt.read_bytes()[:-5000] + bytes(5000))
    process = start_training(store, out, *words, "logging.checkpoint_seconds=600")
    wait_until(lambda: corrupt.with_suffix(".safetensors.torn").exists(), process)
    before = steps_saved()
    wait_until(lambda: open_run(out).metrics()[-1]["step"] > before + 60, process)
    os.killpg(process.pid, signal.SIGTERM)
    _, errors = process.communicate(timeout=120)
    assert process.returncode == 143
    assert f"goes on from step {before}" in errors
    assert errors.endswith("Saved and stopped. The same command resumes from here.\n")
    assert steps_saved() == metrics(open_run(out))[-1]["step"] > before + 60

    changes = lengths | {"synthesis.images": 4 * (steps_saved() + 2), "logging.checkpoint_seconds": 600}
    resumed, never_stopped = train_here(store, out, changes), train_here(store, tmp_path / "whole", changes)
    torch.testing.assert_close(final_state(resumed), final_state(never_stopped), rtol=0, atol=0)


def test_an_ablation_shares_phases_and_scores_alike_on_two_workers(split_store, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "title: Mine\nrows:\n  <b>plain: {recipe: gan-cls}\n  int: "
        "{recipe: gan-cls, settings: {loss: {blended_captions: 1}}}"
    )
    scores = ["text_similarity", "r_precision", "pixel_diversity", "body_colour"]
    options = [
        "--size",
        "tiny",
        "--workers",
        2,
        "--samples",
        130,
        "--scores",
        ",".join(scores),
        *small_words("gan-cls"),
    ]
    options += ["--json", "--csv", tmp_path / "scores.csv"]
    process = start(
        "ablate", tmp_path / "mine.yaml", "--data", split_store.path, "--out", tmp_path / "out", *options
    )
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    assert errors.count("matching    step 3/3") == 1
    assert list(json.loads(output)["tasks"]["text"]) == ["<b>plain", "int"]
    assert "text,<b>plain,model,r_precision" in (tmp_path / "scores.csv").read_text()
    assert "&lt;b&gt;plain" in (tmp_path / "out/report.html").read_text()

    (saved,) = (tmp_path / "out/2-int/model/scores").iterdir()
    on_two = json.loads(saved.read_text())["tasks"]
    saved.unlink()
    shutil.rmtree(os.environ["RAYGAN_CACHE"])
    (here,) = Evaluation([str(tmp_path / "out/2-int")], Plan(str(split_store.path), 130, scores=scores)).run()
    assert here.model_dump()["tasks"] == on_two


def test_generating_on_two_workers_writes_the_same_files(finished_run, tmp_path):
    words = ["a red bird", "a blue bird", "--count", 150, "--out", tmp_path, "--workers", 2]
    process = start("generate", finished_run.folder, *words)
    _, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    expected = raygan.load(finished_run.folder).generate(["a red bird", "a blue bird"], count=150)
    for file, picture in zip(sorted(tmp_path.iterdir()), expected, strict=True):
        assert largest_difference(Image.open(file), picture) <= 1
