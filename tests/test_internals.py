"""The private parts of libraries that raygan uses. Their modules name the other tests that guard them."""

import ast
import re
import subprocess
import sys

import pytest

from tests.processes import ROOT

PRIVATE = re.compile(r"\b(ray|torch|deepspeed)(\.\w+)*\._(?!_?version)\w|\bunittest\b")


def test_each_library_has_its_private_parts_in_one_module():
    users = set()
    for file in (ROOT / "raygan").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            else:
                names = [ast.unparse(node)] if isinstance(node, ast.Import | ast.Attribute) else []
            users |= {(match[1], file.stem) for name in names if (match := PRIVATE.search(name))}
    assert users == {(library, f"{library}_internals") for library in ("ray", "torch", "deepspeed")}


EMBEDDED = """
import os, sys, time, psutil, ray, ray.train, torch, torch.distributed as dist
from raygan.cluster.allocation import _reserved
from raygan.cluster.backend import CheckedTorchConfig
from raygan.cluster.connection import connected
from raygan.cluster.ray_internals import elastic_trainer

def timeout():
    return dist.group.WORLD._get_backend(torch.device("cpu")).options._timeout.total_seconds()

def give_up(error):
    raise ValueError("gave up")

def fit(**backend):
    return elastic_trainer(lambda held: 1, print, give_up)(
        timeout,
        torch_config=CheckedTorchConfig("gloo", rendezvous_folder=sys.argv[1], **backend),
        scaling_config=ray.train.ScalingConfig(num_workers=(1, 1)),
        run_config=ray.train.RunConfig(storage_path=sys.argv[1]),
    ).fit()

with connected():
    print("address", ray.util.get_node_ip_address())
    print("in our group", sum(os.getpgid(each.pid) == os.getpgrp() for each in psutil.Process().children()))
    for pause in range(150):
        with _reserved({"CPU": 0.001}, [1, 1]):
            time.sleep(pause % 10 / 1e4)
    print("timeout", fit(timeout_s=777).return_value)
    try:
        fit(check=lambda: os._exit(1))
    except ray.train.ControllerError as error:
        print("start", error.controller_failure)
    print("lost thousandths", round(1000 * ray.available_resources().get("CPU", 0)) % 1000)
"""


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    command = [sys.executable, "-c", EMBEDDED, str(tmp_path_factory.mktemp("meeting"))]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def test_a_ray_that_was_imported_early_stays_on_loopback_and_outside_our_process_group(said):
    assert said[:2] == ["address 127.0.0.1", "in our group 0"]


def test_a_reservation_that_ends_at_once_loses_no_resources(said):
    assert "lost thousandths 0" in said


def test_workers_on_one_machine_keep_ray_trains_timeout(said):
    assert "timeout 777.0" in said


def test_workers_that_die_as_they_start_are_reported(said):
    assert "start gave up" in said


def test_deepspeed_imports_no_mlflow():
    code = "import sys, raygan.training.engine; assert 'mlflow.telemetry' not in sys.modules; "
    code += "import importlib.util; assert importlib.util.find_spec('mlflow')"
    subprocess.run([sys.executable, "-c", code], check=True)
