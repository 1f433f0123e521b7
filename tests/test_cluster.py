"""Real Ray: embedded, and as a local head that takes jobs. Everything stays on loopback."""

import contextlib
import ipaddress
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from PIL import Image

import raygan
from raygan import RayganError
from raygan.cluster.connection import confining_environment
from raygan.cluster.placement import Capacity
from tests.training import PHASES, SMALL_WORDS, final_state, metrics, open_run, train_here

ROOT = Path(__file__).parents[1]
RAY = str(Path(sys.executable).with_name("ray"))


def start(*words, **environment):
    command = [sys.executable, "-m", "raygan", *map(str, words)]
    environment = os.environ | environment
    return psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def start_training(store, out, *words, **environment):
    return start(
        "train",
        "dm-manigan",
        "--data",
        store.path,
        "--out",
        out,
        "--size",
        "tiny",
        *SMALL_WORDS,
        *words,
        **environment,
    )


def wait_until(condition, process, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.1)


def addresses_in_use(process):
    addresses = set()
    with contextlib.suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            for connection in member.net_connections():
                if connection.status != psutil.CONN_CLOSE:
                    addresses |= {
                        ipaddress.ip_address(end.ip) for end in (connection.laddr, connection.raddr) if end
                    }
    return {getattr(address, "ipv4_mapped", None) or address for address in addresses}


@contextlib.contextmanager
def one_thread():
    """As each of two workers on two cores has. Sums then round the same way."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def test_two_workers_equal_one_that_accumulates_and_ray_stays_on_this_machine(store, tmp_path):
    (tmp_path / "home").mkdir()
    process = start_training(
        store, tmp_path / "two", "--workers", 2, HOME=str(tmp_path / "home"), OMP_NUM_THREADS="1"
    )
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

    with one_thread():
        one = train_here(store, tmp_path / "one", {"micro_batches": 2})
    two = open_run(tmp_path / "two")
    torch.testing.assert_close(final_state(two), final_state(one), rtol=1e-4, atol=1e-5)
    assert metrics(two)[-1]["loss/damsm"] == pytest.approx(metrics(one)[-1]["loss/damsm"], rel=1e-4)


def test_a_run_that_is_killed_or_interrupted_resumes_to_the_same_weights(store, tmp_path):
    out = tmp_path / "run"
    lengths = {"max_steps": 10**6, "matching.images": 12, "correction.images": 12, "logging.every_steps": 5}

    def steps_saved():
        return open_run(out).steps_done("synthesis") if (out / "run.json").exists() else 0

    def stopped(target, how):
        before, words = steps_saved(), [f"{name}={value}" for name, value in lengths.items()]
        process = start_training(store, out, *words, OMP_NUM_THREADS="1")
        wait_until(lambda: steps_saved() > before, process)
        family = process.children(recursive=True)
        workers = [member for member in family if "RayTrainWorker" in member.name()]
        (workers[0] if target == "worker" else process).send_signal(how)
        _, errors = process.communicate(timeout=120)
        _, alive = psutil.wait_procs(workers, timeout=60)
        assert workers
        assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive)
        for member in family:  # Ray's agents take a minute to notice by themselves.
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        return process.returncode, errors

    stopped("command", signal.SIGKILL)
    status, errors = stopped("worker", signal.SIGKILL)
    assert status == 1
    assert "error: A worker died" in errors
    status, errors = stopped("command", signal.SIGINT)
    assert status == 130
    assert "resuming synthesis" in errors
    assert errors.endswith("The same command resumes from the last checkpoint.\n")
    with one_thread():
        changes = lengths | {"synthesis.images": 4 * (steps_saved() + 2), "logging.checkpoint_seconds": 600}
        resumed, never_stopped = (
            train_here(store, out, changes),
            train_here(store, tmp_path / "whole", changes),
        )
    torch.testing.assert_close(final_state(resumed), final_state(never_stopped), rtol=0, atol=0)


def test_divergence_in_a_worker_reaches_the_user_as_a_message(store, tmp_path):
    process = start_training(store, tmp_path, "--workers", 2, "matching.gamma3=1e39")
    _, errors = process.communicate(timeout=300)
    assert process.returncode == 1
    assert "error: The matching phase diverged: the loss term words was nan at step 1." in errors
    assert "Traceback" not in errors


def test_the_demo(tmp_path):
    process = start("demo", "--out", tmp_path, *SMALL_WORDS)
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    assert "background moved" in output
    assert Image.open(tmp_path / "samples.png").height > 500
    assert raygan.load(tmp_path).edit(tmp_path / "bird.png", "a blue bird").size == (76, 76)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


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
    result = submit("--data", shared / "data/cub", "--out", tmp_path, "--workers", 2, "--steps", 2, *batches)
    assert result.returncode == 0, result.stdout + result.stderr
    assert [line["phase"] for line in metrics(open_run(tmp_path)) if line["step"] == 2] == PHASES
    model = raygan.load(tmp_path)
    (picture,) = model.generate(["a small bird with a red head"])
    edited = model.edit(picture, "a black bird")
    assert picture.size == edited.size == (256, 256)
    assert edited != picture


@pytest.mark.parametrize(
    ("nodes", "asked", "workers", "resources"),
    [
        ([{"CPU": 8}], None, 1, {"CPU": 8}),
        ([{"CPU": 8}], 3, 3, {"CPU": 2}),
        ([{"CPU": 3}, {"CPU": 3}], 3, 3, {"CPU": 1}),
        ([{"CPU": 2}], 3, 3, {"CPU": 0.5}),
        ([{"CPU": 2}, {"CPU": 32, "GPU": 4}], None, 4, {"GPU": 1}),
    ],
)
def test_workers_are_given_what_fits(nodes, asked, workers, resources):
    assert Capacity(nodes).workers(asked) == workers
    assert Capacity(nodes).resources_per_worker(workers) == resources


def test_more_workers_than_gpus_is_refused():
    with pytest.raises(RayganError, match="there are 1"):
        Capacity([{"CPU": 8, "GPU": 1}]).workers(2)
