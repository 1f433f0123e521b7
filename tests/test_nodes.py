"""A head without cores and two nodes, which share an S3 server and nothing else."""

import os
import signal
import subprocess
import sys

import pytest
import torch

from raygan.data.photos import encode
from raygan.data.prepare import prepare
from raygan.data.sources import read_source
from raygan.data.store import Store
from raygan.files import locate
from tests.nodes import Cluster, kill_node
from tests.pictures import noise_picture
from tests.processes import start, start_training, training_workers, wait_until
from tests.sources import write
from tests.training import final_state, open_run, train_here


@pytest.fixture(scope="module")
def cluster(s3, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("home")) as cluster:
        cluster.start_head("--num-cpus=0", "--include-dashboard=false")
        cluster.new_node = lambda: cluster.add_node(RAYGAN_CACHE=str(tmp_path_factory.mktemp("cache")))
        cluster.first_node = cluster.new_node()
        wait_until(
            lambda: any(child.name() == "raylet" for child in cluster.first_node.children()),
            cluster.first_node,
            60,
        )
        yield cluster


def lines_until(process, text):
    lines = []
    while not lines or text not in lines[-1]:
        lines.append(process.stderr.readline())
        assert lines[-1], "".join(lines)
    return "".join(lines)


PREPARE_TWICE = """
import sys, ray
from raygan.cluster.preparing import ClusterWorkers
from raygan.data.prepare import prepare
from raygan.data.sources import read_source
from raygan.data.staging import Staging

ray.init()
items = list(read_source(f"{sys.argv[1]}/photos"))
print(prepare(items, "memory://out-of-the-nodes-reach", workers=ClusterWorkers()).manifest.checksum)
del Staging.add, Staging.write  # From the driver alone.
from raygan.cli import main
main(["prepare", f"{sys.argv[1]}/photos", f"{sys.argv[1]}/store"])
"""


def test_the_nodes_write_the_same_store_and_the_driver_does_where_they_cannot(cluster, bucket, tmp_path):
    for number in range(162):
        (locate(bucket) / f"photos/{number}.png").write_bytes(
            encode(noise_picture(8 + number, 8))[: 30 if number == 7 else None]
        )
        (locate(bucket) / f"photos/{number}.txt").write_text(f"photo {number}")
    command = [sys.executable, "-c", PREPARE_TWICE, bucket]
    result = subprocess.run(command, env=cluster.environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "holds 161 photos" in result.stdout
    here, there = prepare(read_source(f"{bucket}/photos"), tmp_path), locate(bucket) / "store"
    assert here.manifest.checksum in result.stdout
    assert not (there / ".staging").exists()
    for file in (here.path / "manifest.json", *here.path.glob("*/*.parquet")):
        assert (there / file.relative_to(here.path).as_posix()).read_bytes() == file.read_bytes()


def test_a_node_writes_the_captions_that_the_driver_would(cluster, captioner, tmp_path, run_command):
    write(tmp_path / "in", {f"{number}.png": encode(noise_picture(8 + number, 8)) for number in range(5)})
    script = "import raygan.cli, raygan.cluster.captioning as c; del c._here; raygan.cli.main()"
    command = [sys.executable, "-c", script, "prepare", "in", "there", "--captioner", captioner]
    environment = cluster.environment | {"RAYGAN_CACHE": str(tmp_path / "cache")}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert run_command("prepare", "in", "here", "--captioner", captioner)[0] == 0
    assert Store("there").manifest.captioned_by == {captioner: 5}
    assert Store("there").fingerprint == Store("here").fingerprint


def test_a_job_waits_for_gpus_and_says_so(cluster, store, tmp_path):
    process = start_training(store, tmp_path, "--device", "gpu", "--workers", 2, **cluster.environment)
    assert "the nodes that are up have room for 0" in lines_until(process, "Waiting for 2 GPU workers")
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert not (tmp_path / "checkpoints").exists()


def test_drawing_waits_for_busy_cores_and_says_so(cluster, finished_run, store, tmp_path):
    training = start_training(store, tmp_path / "run", "max_steps=1000000", **cluster.environment)
    wait_until(lambda: training_workers(cluster.first_node), training)
    words = (finished_run.folder, "a bird", "--out", tmp_path / "drawn", "--workers", 1)
    drawing = start("generate", *words, **cluster.environment)
    assert "other work is using them" in lines_until(drawing, "Waiting for 1 CPU worker")
    training.terminate()
    training.communicate(timeout=120)
    assert drawing.communicate(timeout=120)[0].strip().endswith("a-bird-seed0.png")


def test_output_that_a_node_cannot_reach_is_refused(cluster, store):
    process = start_training(store, "memory://run", **cluster.environment)
    assert "cannot reach memory://run" in process.communicate(timeout=120)[1]


HOLD_A_CORE = """
import ray, sys
ray.get(ray.util.placement_group([{"CPU": 1}]).ready())
print("held", file=sys.stderr, flush=True)
sys.stdin.read()
"""


def test_a_run_takes_in_freed_and_new_nodes_and_outlasts_a_death(cluster, store, bucket, tmp_path):
    remote, out = prepare([*store.split("train"), *store.split("test")], f"{bucket}/store"), f"{bucket}/run"
    lengths = {"max_steps": 10**6, "matching.images": 16, "synthesis.images": 10**6, "correction.images": 16}
    changes = lengths | {"logging.checkpoint_seconds": 1, "micro_batches": 2}

    def train(more):
        words = (f"{name}={value}" for name, value in (changes | more).items())
        return start_training(remote, out, "--workers", "1-2", *words, **cluster.environment)

    def after_a_save():
        before = open_run(out).steps_done("synthesis")
        wait_until(lambda: open_run(out).steps_done("synthesis") > before, process)

    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_A_CORE], env=cluster.environment, **pipes
    ) as other_work:
        lines_until(other_work, "held")
        second_node = cluster.new_node()
        process = train({})
        lines_until(process, "with 1 CPU worker")
        after_a_save()
    said = lines_until(process, "with 2 CPU workers")
    assert "more workers can join" in said
    assert "warning: A worker" not in said
    after_a_save()
    assert training_workers(second_node)
    kill_node(cluster.first_node)
    assert "Starting again from the last checkpoint" in lines_until(process, "with 1 CPU worker")
    cluster.new_node()
    assert "more workers can join" in lines_until(process, "with 2 CPU workers")
    after_a_save()
    os.killpg(process.pid, signal.SIGINT)
    assert "Saved and stopped" in process.communicate(timeout=120)[1]

    end = {
        "synthesis.images": 8 * (open_run(out).steps_done("synthesis") + 1),
        "logging.checkpoint_seconds": 600,
    }
    resumed, whole = train_here(remote, out, changes | end), train_here(store, tmp_path, changes | end)
    torch.testing.assert_close(final_state(resumed), final_state(whole), rtol=0, atol=0)
