import os
import uuid
from pathlib import Path
from unittest import mock

# Two test processes share the cores, and threads that wait for each other would spin. Before torch loads.
os.environ["OMP_NUM_THREADS"] = "1"

import pytest
import torch
from hypothesis import HealthCheck, settings

from raygan.data.prepare import prepare
from raygan.data.sources import drawn

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# No test may join a cluster of the user's, or read their other settings.
for name in (
    "RAY_ADDRESS",
    "RAYGAN_MODEL",
    "RAYGAN_API_KEY",
    "RAYGAN_PARTS",
    "RAYGAN_STORAGE",
    "AWS_PROFILE",
):
    os.environ.pop(name, None)


def pytest_configure(config):
    # DeepSpeed picks one kind of device for a whole process, so the GPU tests run apart.
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device and `pytest -m gpu`")


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    os.environ["RAYGAN_CACHE"] = str(tmp_path_factory.mktemp("cache"))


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
    """Forty drawn birds for training, of every colour, and two for testing."""
    records = list(drawn.read(1))
    return prepare([*records[:440:11], *records[-2:]], tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def finished_run(store, tmp_path_factory):
    """Three steps of each phase of dm-manigan. Copy it before changing it."""
    from tests.training import train_here  # Imports DeepSpeed, which must wait for pytest_configure.

    return train_here(store, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def split_store(tmp_path_factory):
    """The same forty birds, and sixty-four for testing."""
    records = list(drawn.read(1))
    return prepare([*records[:440:11], *records[448:]], tmp_path_factory.mktemp("split_store"))


@pytest.fixture(scope="session")
def captioner(shared, tmp_path_factory):
    """A folder with SmolVLM's own processor and a very small model of its design, whose words are random."""
    import transformers

    name, folder = "HuggingFaceTB/SmolVLM-256M-Instruct", tmp_path_factory.mktemp("captioner")
    config = transformers.AutoConfig.from_pretrained(name)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config.vision_config.update(sizes | {"initializer_range": 1.0})
    config.text_config.update(sizes | {"num_key_value_heads": 1, "head_dim": 8, "initializer_range": 1.0})
    torch.manual_seed(0)
    transformers.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    transformers.AutoProcessor.from_pretrained(name).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def s3():
    from tests.storage import s3_server

    with s3_server() as environment, mock.patch.dict(os.environ, environment):
        yield environment


@pytest.fixture
def bucket(s3):
    from tests.storage import new_bucket

    return new_bucket(uuid.uuid4().hex)


@pytest.fixture
def run_command(capsys, monkeypatch, tmp_path):
    """Runs `raygan` in this process and in an empty folder, and fails if it starts Ray."""
    from raygan.cli import main
    from raygan.cluster import connection

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(connection, "_start_embedded", lambda _: pytest.fail("Ray was started"))

    def run(*words):
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        return stop.value.code, *capsys.readouterr()

    return run


def pytest_collection_modifyitems(items):
    # The longest files first, so that the two test processes end together.
    longest = ("autoscaling", "cluster", "devices", "gradients", "jobs", "nodes", "tuning", "two_hosts")
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in longest)
