"""A local Ray head that takes jobs. Everything stays on loopback."""

import pytest
from PIL import Image

import raygan
from tests.nodes import Cluster
from tests.processes import wait_until
from tests.training import PHASES, metrics, open_run

FROM_A_COPY = ("--working-dir", ".", "--", "python", "jobs/train_cub.py")


@pytest.fixture(scope="module")
def submit(tmp_path_factory):
    """Submits to a head that lives as long as this module's tests."""
    with Cluster(tmp_path_factory.mktemp("home")) as cluster:
        head = cluster.start_head("--num-cpus=2", RAYGAN_STORAGE="/nowhere")
        wait_until(lambda: cluster.ray_job("list").returncode == 0, head)
        yield lambda *words: cluster.ray_job("submit", *words)


def test_the_plain_form_runs_on_its_defaults(submit):
    assert "/nowhere/data/cub does not exist" in submit("jobs/train_cub.py").stdout


def test_a_job_refuses_output_that_would_vanish_with_it(submit, store):
    result = submit(*FROM_A_COPY, "--data", store.path, "--out", "runs/cub")
    assert result.returncode != 0
    assert "would be lost with the job's temporary folder" in result.stdout


def test_a_job_trains_at_paper_size_on_real_cub_with_two_workers(shared, submit, tmp_path):
    batches = [f"{phase}.batch_size=2" for phase in PHASES]
    result = submit(
        *FROM_A_COPY, "--data", shared / "data/cub", "--out", tmp_path, "--workers", 2, "--steps", 1, *batches
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert [line["phase"] for line in metrics(open_run(tmp_path)) if line["step"] == 1] == PHASES
    model = raygan.load(tmp_path)
    (picture,) = model.generate(["a small bird with a red head"])
    photo = Image.open(min((shared / "data/cub").rglob("Cardinal*.jpg")))
    edited = model.edit(photo, "a black bird")
    assert (picture.size, edited.size) == ((256, 256), photo.size)
    assert edited.tobytes() != photo.tobytes()
