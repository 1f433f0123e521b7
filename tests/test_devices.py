"""An old driver, a missing compiler, and the choice of precision."""

import json
import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest
import torch
from PIL import Image

import raygan
from raygan.devices import compile_problem, has_native_bfloat16
from raygan.training.planning import TrainRequest, planned_run, with_precision
from raygan.training.runtime import Runtime
from tests.processes import start, start_training
from tests.training import CPU, SMALL, copy_of, open_run, random_resnet_file, small_settings, small_words

needs_gcc = pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
DEFAULT_PRECISION = {name: value for name, value in SMALL.items() if name != "runtime.precision"}


@pytest.fixture
def old_driver(tmp_path, monkeypatch):
    """The real torch, DeepSpeed and Ray then see a card. Gives the file in which CUDA's starts are noted."""
    if not (torch.version.cuda or "").startswith("13"):
        pytest.skip("needs a torch for CUDA 13")
    for name in ("libcuda.so.1", "libnvidia-ml.so.1"):
        source = Path(__file__).with_name("old_driver.c")
        subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", tmp_path / name], check=True)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_STARTS", str(tmp_path / "starts"))
    return tmp_path / "starts"


@needs_gcc
def test_an_old_driver_gets_one_line_with_the_cure(old_driver, store, tmp_path):
    process = start_training(store, tmp_path / "run")
    (line,) = process.communicate()[1].splitlines()
    assert process.returncode == 1
    assert all(part in line for part in ("too old", "driver 580", "--device cpu"))
    assert old_driver.exists()
    assert not (tmp_path / "run").exists()


@needs_gcc
def test_a_cpu_run_never_starts_cuda_and_takes_the_processors_precision(old_driver, store, tmp_path):
    words = [word for word in small_words("dm-gan") if not word.startswith("runtime.precision")]
    places = ["--data", store.path, "--out", tmp_path / "run"]
    process = start("train", "dm-gan", *places, "--device", "cpu", "last_phase=matching", *words)
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    assert not old_driver.exists()
    precision = "bfloat16" if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else "float32"
    assert f"in {precision}, with 1 CPU worker" in errors
    assert open_run(tmp_path / "run").settings.runtime.precision == precision


def test_the_demo_and_drawing_work_even_beside_an_old_driver(request, tmp_path):
    has_old_driver = bool(shutil.which("gcc")) and (torch.version.cuda or "").startswith("13")
    if has_old_driver:
        request.getfixturevalue("old_driver")
    out, outputs = tmp_path / "demo", []
    for words in (
        ["demo", "--out", out, *small_words("swift-1"), f"pretrained.resnet={random_resnet_file()}"],
        ["generate", out, "a bird", "--out", out / "birds"],
    ):
        process = start(*words)
        output, errors = process.communicate(timeout=600)
        assert process.returncode == 0, errors
        assert errors.count("warning: Torch cannot use the GPU") == has_old_driver
        outputs.append(output)
    assert "body colour" in outputs[0]
    assert "serve run raygan.serve:app" in outputs[0]
    assert Image.open(out / "samples.png").height > 500
    assert raygan.load(out).edit(out / "bird.png", "a blue bird").size == (76, 76)
    assert Image.open(next((out / "birds").iterdir())).size == (64, 64)


def test_a_missing_compiler_is_named_before_any_worker_starts(run_command, store, monkeypatch):
    monkeypatch.setenv("CXX", "absent++")
    for words in (["train", "dm-gan", "--data", store.path, "--out", "run"], ["bench", "dm-gan"]):
        status, _, errors = run_command(*words, "--size", "tiny", "runtime.compile=true")
        (line,) = errors.splitlines()
        assert status == 1
        assert "there is no absent++: apt install build-essential" in line
    assert not os.path.exists("run")


@needs_gcc
def test_a_gpu_needs_a_c_compiler_and_pythons_headers(monkeypatch, tmp_path):
    pytest.importorskip("triton")
    cuda = torch.device("cuda")
    if Path(sysconfig.get_path("include"), "Python.h").exists():
        assert compile_problem(cuda) == ""
    blind = tmp_path / "cc"
    blind.write_text("#!/bin/sh\nexec gcc -fsyntax-only -nostdinc -x c -\n")
    blind.chmod(0o755)
    monkeypatch.setenv("CC", str(blind))
    assert "Python.h" in compile_problem(cuda)
    monkeypatch.setenv("CC", "absent-cc")
    assert "needs a C compiler" in compile_problem(cuda)


def test_the_step_takes_bfloat16_where_the_processor_has_it():
    settings = small_settings({"runtime.precision": None})
    assert Runtime.choose(CPU, settings.runtime).bfloat16 == has_native_bfloat16(CPU)


def precision_of(store, out, told=None, related=(), device="cpu", has_bfloat16=True):
    changes = DEFAULT_PRECISION | ({"runtime.precision": told} if told else {})
    with planned_run(
        TrainRequest("dm-manigan", str(store.path), str(out), "tiny", overrides=changes, strict=False), None
    ) as run:
        return with_precision(run, related, device, has_bfloat16).settings.runtime.precision


def recorded_as(run, folder, precision):
    file = copy_of(run, folder) / "run.json"
    record = json.loads(file.read_text())
    record["settings"]["runtime"]["precision"] = precision
    file.write_text(json.dumps(record))
    return folder


@pytest.mark.parametrize("has_bfloat16", [False, True])
@pytest.mark.parametrize("began", ["float32", "bfloat16"])
def test_a_run_keeps_its_precision_unless_told(store, finished_run, tmp_path, began, has_bfloat16):
    out, other = recorded_as(finished_run, tmp_path / "run", began), {"float32", "bfloat16"} - {began}
    assert precision_of(store, out, has_bfloat16=has_bfloat16) == began
    assert precision_of(store, tmp_path / "row", related=[open_run(out)], has_bfloat16=has_bfloat16) == began
    assert {precision_of(store, out, *other, has_bfloat16=has_bfloat16)} == other


def test_a_run_with_no_precision_on_record_goes_on_as_it_began(store, finished_run, tmp_path):
    out = recorded_as(finished_run, tmp_path / "run", None)
    assert precision_of(store, out) == "float32"
    assert precision_of(store, out, device="gpu") == "bfloat16"
    assert precision_of(store, tmp_path / "new") == "bfloat16"
    assert precision_of(store, tmp_path / "new", has_bfloat16=False) == "float32"
