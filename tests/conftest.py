import itertools
import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from raygan.data.prepare import prepare
from raygan.data.sources import drawn

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# No test may join a cluster of the user's.
os.environ.pop("RAY_ADDRESS", None)


def pytest_configure(config):
    # DeepSpeed picks one kind of device for a whole process, so the GPU tests run apart.
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device and `pytest -m gpu`")


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shared():
    """The folder of real photos and expected values."""
    folder = Path(os.environ.get("RAYGAN_TEST_DATA", "absent")).absolute()
    if not (folder / "parity").is_dir():
        pytest.skip("RAYGAN_TEST_DATA is not set")
    return folder


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """Forty drawn birds, of every colour."""
    return prepare(itertools.islice(drawn.read(1), 0, 440, 11), tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def finished_run(store, tmp_path_factory):
    """Three steps of each phase of dm-manigan. Copy it before changing it."""
    from tests.training import train_here  # Imports DeepSpeed, which must wait for pytest_configure.

    return train_here(store, tmp_path_factory.mktemp("run"))
