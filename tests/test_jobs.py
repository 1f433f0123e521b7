"""A local Ray head that takes jobs. Everything stays on loopback."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import raygan
from raygan.cluster.connection import confining_environment
from tests.processes import RAY, ROOT, free_port, wait_until
from tests.training import PHASES, metrics, open_run


@pytest.fixture(scope="module")
def submit(tmp_path_factory):
    """Submits jobs/train_cub.py to a head that lives as long as this module's tests."""
    cache = {"HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))}
    environment = os.environ | cache | confining_environment(tmp_path_factory.mktemp("home"))
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    port = free_port()
    options = [
        f"--port={free_port()}",
        f"--dashboard-port={port}",
        "--dashboard-agent-listen-port=0",
        "--num-cpus=2",
    ]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # `ray stop` would end every Ray on the machine. With --block, ending this process ends this one.
    head = subprocess.Popen([RAY, "start", "--head", "--block", *options], env=environment, **quiet)

    def ray_job(verb, *words):
        command = [RAY, "job", verb, "--address", f"http://127.0.0.1:{port}", *map(str, words)]
        return subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, timeout=900)

    try:
        wait_until(lambda: ray_job("list").returncode == 0, head)
        yield lambda *words: ray_job(
            "submit", "--working-dir", ".", "--", "python", "jobs/train_cub.py", *words
        )
    finally:
        head.terminate()
        head.wait(60)


def test_a_job_refuses_output_that_would_vanish_with_it(submit, store):
    result = submit("--data", store.path, "--out", "runs/cub")
    assert result.returncode != 0
    assert "would be lost with the job's temporary folder" in result.stdout


def test_a_job_trains_at_paper_size_on_real_cub_with_two_workers(shared, submit, tmp_path):
    batches = [f"{phase}.batch_size=2" for phase in PHASES]
    result = submit("--data", shared / "data/cub", "--out", tmp_path, "--workers", 2, "--steps", 1, *batches)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [line["phase"] for line in metrics(open_run(tmp_path)) if line["step"] == 1] == PHASES
    model = raygan.load(tmp_path)
    (picture,) = model.generate(["a small bird with a red head"])
    edited = model.edit(picture, "a black bird")
    assert picture.size == edited.size == (256, 256)
    assert edited != picture
