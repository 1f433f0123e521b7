"""The one place that decides whether a GPU is usable, and what a device can do."""

import contextlib
import functools
import importlib.util
import os
import shutil
import subprocess
import sysconfig
import warnings
from collections.abc import Iterator
from typing import Literal, NamedTuple

import torch

from raygan.errors import RayganError

Device = Literal["gpu", "cpu"]
OUT_OF_MEMORY = "The GPU ran out of memory. Lower the phase's batch_size, in a new run."
_OLDEST_DRIVERS = {"12": 525, "13": 580}  # By CUDA's major version.
_cpu_blocks: list[None] = []  # One for each `without_gpus` that is open, in any thread.


class Gpus(NamedTuple):
    usable: int
    problem: str = ""  # Why the installed GPUs cannot be used, and how to fix it.


@functools.cache
def find_gpus() -> Gpus:
    """Starts the CUDA driver, which takes no GPU memory.

    `device_count` and `is_available` are not enough: they may ask NVML, which lists a card under any driver.
    """
    if _cpu_blocks or not torch.cuda.device_count():
        return Gpus(0)
    try:
        with warnings.catch_warnings(action="ignore"):  # Torch's own take many lines.
            torch.cuda.init()
    except RuntimeError as error:
        cuda, cause = str(torch.version.cuda), str(error).partition(". ")[0].partition("\n")[0]
        driver = _OLDEST_DRIVERS.get(cuda.partition(".")[0])
        return Gpus(
            0,
            f"Torch cannot use the GPU: {cause}. Install "
            f"{f'NVIDIA driver {driver} or later' if driver else 'a newer driver'} for torch's CUDA {cuda}, "
            "or a torch that is built for your driver.",
        )
    count = torch.cuda.device_count()
    built_for = [arch[3:].rstrip("af") for arch in torch.cuda.get_arch_list() if arch.startswith("sm_")]
    for index in range(count):
        if torch.cuda.get_device_capability(index) < divmod(min(map(int, built_for), default=0), 10):
            return Gpus(
                0,
                f"Torch cannot use GPU {index}, a {torch.cuda.get_device_name(index)}, which is too old for "
                "this build. Install a torch for an older CUDA, or hide that GPU with CUDA_VISIBLE_DEVICES.",
            )
    return Gpus(count)


def require_gpu(other_way: str = "--device cpu") -> None:
    if not (gpus := find_gpus()).usable:
        raise RayganError(f"{gpus.problem or 'Torch finds no GPU.'} To work without a GPU, give {other_way}.")


def hide_gpus() -> None:
    """Hides them from this process and its children."""
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    _forget_gpus()


@contextlib.contextmanager
def without_gpus() -> Iterator[None]:
    """Hides them from raygan alone, and for a while. CUDA reads its environment only once in a process."""
    _cpu_blocks.append(None)
    _forget_gpus()
    try:
        yield
    finally:
        _cpu_blocks.pop()
        _forget_gpus()


def _forget_gpus() -> None:
    find_gpus.cache_clear()
    best_device.cache_clear()


@functools.cache
def best_device() -> torch.device:
    """Falls back to the CPU, with a warning if a GPU is installed but unusable."""
    gpus = find_gpus()
    if gpus.problem:
        warnings.warn(f"{gpus.problem} Using the CPU.", stacklevel=2)
    return torch.device("cuda:0" if gpus.usable else "cpu")


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def compile_problem(device: torch.device) -> str:
    """What `torch.compile` lacks here, and how to fix it. A GPU needs a C compiler, and a CPU C++."""
    is_cuda = device.type == "cuda"
    if is_cuda and importlib.util.find_spec("triton") is None:
        return "Compiling for a GPU needs Triton: pip install triton."
    language, variable, usual = ("c", "CC", ("gcc", "clang")) if is_cuda else ("c++", "CXX", ("g++",))
    names = [os.environ[variable]] if variable in os.environ else usual
    compiler = next(filter(None, map(shutil.which, names)), None)
    if compiler is None:
        return (
            f"Compiling needs a {language.upper()} compiler, and there is no {names[0]}: "
            "apt install build-essential."
        )
    command = [compiler, "-fsyntax-only", f"-I{sysconfig.get_path('include')}", "-x", language, "-"]
    if subprocess.run(command, input=b"#include <Python.h>", capture_output=True).returncode:
        return f"Compiling needs Python.h, which {compiler} cannot read: apt install python3.14-dev."
    return ""


def require_compiler(device: torch.device) -> None:
    if problem := compile_problem(device):
        raise RayganError(f"{problem} Or leave out runtime.compile.")
