"""A head without cores, under Ray's real autoscaler. The nodes that it starts are processes on loopback."""

import contextlib
import json
import re
import subprocess
import sys
import time

import psutil
import pytest
from ray.autoscaler._private.fake_multi_node.node_provider import FAKE_HEAD_NODE_ID, FAKE_HEAD_NODE_TYPE

from raygan.files import locate
from raygan.tune.trial_store import TrialStore
from tests.nodes import STORE_BYTES, Cluster
from tests.processes import RAY, ROOT, free_port, kill_all, start, wait_until
from tests.training import open_run, small_words

PROVIDER = "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider"
COMMANDS = ("initialization", "setup", "head_setup", "worker_setup", "head_start_ray", "worker_start_ray")


def cluster_file(address):
    """The GPU node has a GPU for Ray, and none for torch."""
    types = {FAKE_HEAD_NODE_TYPE: (0, {"CPU": 0}), "cpu": (2, {"CPU": 1}), "gpu": (1, {"CPU": 2, "GPU": 1})}
    return {
        "cluster_name": "test",
        "max_workers": 3,
        "idle_timeout_minutes": 0.15,
        "provider": {
            "type": "external",
            "module": PROVIDER,
            "gcs_address": address,
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        "auth": {},
        **{f"{kind}_commands": [] for kind in COMMANDS},
        "file_mounts": {},
        "cluster_synced_files": [],
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "available_node_types": {
            name: {
                "max_workers": count,
                "resources": resources | {"object_store_memory": STORE_BYTES},
                "node_config": {},
            }
            for name, (count, resources) in types.items()
        },
    }


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with Cluster(home) as cluster:
        (home / "cluster.json").write_text(json.dumps(cluster_file(cluster.environment["RAY_ADDRESS"])))
        cluster.head = cluster.start_head(
            "--num-cpus=0",
            "--autoscaling-config=~/cluster.json",
            AUTOSCALER_UPDATE_INTERVAL_S="1",
            CUDA_VISIBLE_DEVICES="99",
            RAY_FAKE_CLUSTER="1",
            RAY_enable_autoscaler_v2="1",
            RAY_CLOUD_INSTANCE_ID=FAKE_HEAD_NODE_ID,
            RAY_OVERRIDE_NODE_ID_FOR_TESTING=FAKE_HEAD_NODE_ID,
        )
        wait_until(lambda: cluster.ray_job("list").returncode == 0, cluster.head)
        yield cluster


@pytest.fixture(autouse=True)
def _the_nodes_go_afterwards(cluster):
    yield
    _, left = psutil.wait_procs(raylets(cluster), timeout=60)
    if left:
        # Nodes that share a machine can outlast their work. That is a fault only if raygan holds them.
        assert not holds_on_nodes(cluster)
        kill_all(left)
        wait_until(lambda: len(listed(cluster, "nodes", "ALIVE")) == 1, cluster.head)


def listed(cluster, kind, state):
    output = cluster.ray("list", kind, "--filter", f"state={state}", "--format", "json").stdout
    return json.loads(output) if output.startswith("[") else []


def holds_on_nodes(cluster):
    actors = [actor for actor in listed(cluster, "actors", "ALIVE") if actor["node_id"] != FAKE_HEAD_NODE_ID]
    status = subprocess.check_output([RAY, "status"], env=cluster.environment, text=True)
    requests = [] if re.search(r"request_resources:\s+\(none\)", status) else [status]
    return [*actors, *listed(cluster, "placement-groups", "CREATED"), *requests]


def raylets(cluster):
    """The type of each node that is up, by its process. The head has no type."""
    found = {}
    for process in cluster.head.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process.name() == "raylet" and (kind := process.environ().get("RAY_NODE_TYPE_NAME")):
                found[process] = kind
    return found


def finished(cluster, *words):
    """The status, the output, the errors, and the most nodes that were up at once."""
    process, most, deadline = start(*words, **cluster.environment), [], time.monotonic() + 900
    cluster.callback(kill_all, [process])
    while True:
        assert time.monotonic() < deadline
        with contextlib.suppress(subprocess.TimeoutExpired):
            output, errors = process.communicate(timeout=0.5)
            return process.returncode, output, errors, most
        most = max(most, sorted(raylets(cluster).values()), key=len)


def test_a_job_trains_on_two_nodes(cluster, store, tmp_path):
    words = ["--size", "tiny", "--data", store.path, "--out", tmp_path, "--workers", 2, "--device", "cpu"]
    job = cluster.ray_job("submit", "--", "jobs/train_cub.py", *words, *small_words(), "last_phase=synthesis")
    assert job.returncode == 0, job.stdout
    assert "with 2 CPU workers" in job.stdout
    assert not open_run(tmp_path).phases_left()


def test_a_sweep(cluster, store, finished_run, tmp_path):
    (tmp_path / "sweep.yaml").write_text(
        "recipe: dm-gan\nmethod: grid\nsearch: {matching.gamma3: {values: [5]}}"
    )
    words = ["--data", store.path, "--out", tmp_path / "out", "--size", "tiny", "--device", "cpu"]
    judge = f"validation.judge={finished_run.folder}"
    status, _, errors, most = finished(
        cluster, "tune", tmp_path / "sweep.yaml", *words, *small_words("dm-gan"), judge
    )
    assert status == 0, errors
    assert [trial.status for trial in TrialStore(locate(tmp_path / "out")).trials()] == ["finished"] * 2
    assert "cpu" in most


def test_a_scoring(cluster, finished_run, split_store):
    words = ["--data", split_store.path, "--samples", 8, "--scores", "pixel_diversity", "--json"]
    status, output, errors, most = finished(
        cluster, "evaluate", finished_run.folder, *words, "--device", "cpu"
    )
    assert status == 0, errors
    assert json.loads(output)["tasks"]["text"]["model"]["pixel_diversity"]["value"] >= 0
    assert most == ["cpu"]


def test_by_default_work_goes_to_a_gpu_node_which_is_checked_first(cluster, finished_run, tmp_path):
    words = [finished_run.folder, "a bird", "--out", tmp_path, "--workers", 1]
    status, _, errors, most = finished(cluster, "generate", *words)
    assert (status, most) == (1, ["gpu"])
    assert errors.splitlines()[-1].startswith("error: On the node 127.0.0.1: Torch finds no GPU.")


def test_what_the_cluster_can_never_give_is_refused_before_any_node_starts(cluster, store, tmp_path):
    words = ["--data", store.path, "--out", tmp_path / "out", "--size", "tiny"]
    for command, cause in [
        (
            ["train", "dm-gan", "--workers", 2],
            "2 GPU workers cannot start: at 1 GPU each, there is room for 1 ",
        ),
        (["tune", ROOT / "tuning/gammas.yaml", "--workers", 5, "--device", "cpu"], "there is room for 2 "),
    ]:
        status, _, errors, most = finished(cluster, *command, *words)
        assert (status, most) == (1, [])
        assert cause in errors
        assert not (tmp_path / "out").exists()


PREPARE_AND_SERVE = """
import itertools, sys, time, urllib.request, ray
from ray import serve
from raygan import RayganError
from raygan.cluster.preparing import BLOCK_PHOTOS, BLOCKS_HERE, ClusterWorkers
from raygan.data.sources import drawn
from raygan.files import locate
from raygan.serve import app

def photos():
    bird = next(iter(drawn.read(1)))
    yield from itertools.repeat(bird, 2 * BLOCKS_HERE * BLOCK_PHOTOS)
    while not ray.cluster_resources().get("CPU"):
        time.sleep(0.1)
    print("preparing got", ray.cluster_resources()["CPU"], "core")

ray.init()
with ClusterWorkers().staging(locate(sys.argv[3])) as staging:
    sum(1 for _ in ClusterWorkers().stage(photos(), 384, staging))
try:
    app({"model": sys.argv[1], "gpus": 1})
except RayganError as error:
    print(error)
serve.start(proxy_location="HeadOnly", http_options={"port": int(sys.argv[2])})
serve.run(app({"model": sys.argv[1]}))
headers, url = {"Content-Type": "application/json"}, f"http://127.0.0.1:{sys.argv[2]}/v1/images/generations"
status = urllib.request.urlopen(urllib.request.Request(url, b'{"prompt": "a bird"}', headers)).status
free, whole = ray.available_resources().get("GPU", 0), ray.cluster_resources()["GPU"]
print("answered", status, "with", free, "of", whole, "free")
serve.shutdown()
"""


def test_preparing_and_serving(cluster, finished_run, tmp_path):
    command = [sys.executable, "-c", PREPARE_AND_SERVE, str(finished_run.folder), str(free_port()), tmp_path]
    result = subprocess.run(command, env=cluster.environment, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    assert "preparing got 1.0 core" in result.stdout
    assert "2 replicas cannot start: at 1 GPU each, there is room for 1." in result.stdout
    assert "answered 200 with 0 of 1.0 free" in result.stdout
