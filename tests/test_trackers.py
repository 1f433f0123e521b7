"""A real MLflow store on disk, and W&B in offline mode. Nothing leaves this machine."""

import json
import os
import struct
import sys
from unittest import mock

import pytest
from PIL import Image

from raygan import RayganError
from raygan.training import trackers
from raygan.training.tracking import TrackedRun, send_unsent, tracking
from tests.processes import free_port
from tests.training import PHASES, copy_of, metrics, open_run, small_settings, small_words, train_here


@pytest.fixture(scope="module", autouse=True)
def _own_stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trackers")
    own = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_TRACKING_URI": f"sqlite:///{folder}/mlflow.db",
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_MODE": "offline",
        "WANDB_BASE_URL": f"http://127.0.0.1:{free_port()}",
        "NETRC": str(folder / "netrc"),
        **{f"WANDB_{name}DIR": str(folder) for name in ("", "CACHE_", "CONFIG_", "DATA_")},
    }
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "WANDB_"))}
    with mock.patch.dict(os.environ, kept | own, clear=True), pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)  # MLflow keeps the sheets in ./mlruns.
        yield
        if wandb := sys.modules.get("wandb"):
            wandb.teardown()


@pytest.fixture
def client():
    import mlflow

    return mlflow.MlflowClient()


def tracked_copy(finished_run, folder, kind):
    run = open_run(copy_of(finished_run, folder))
    settings = run.settings.changed({"logging.tracker": kind})
    return type(run)(run.folder, run.record.model_copy(update={"settings": settings}))


def send(run):
    send_unsent(run, trackers.connect(run.settings), pytest.fail)


def id_of(folder, kind="mlflow"):
    return json.loads((folder / f"{kind}.json").read_text())["run_id"]


def curve(client, run_id, name):
    return sorted((point.step, point.value) for point in client.get_metric_history(run_id, name))


def logged(run, phase, name):
    return [(line["step"], line[name]) for line in metrics(run) if line["phase"] == phase and name in line]


def test_the_command_sends_a_finished_runs_metrics_settings_and_sheets(
    run_command, client, store, finished_run, tmp_path
):
    words = ["train", "dm-manigan", "--data", store.path, "--out", copy_of(finished_run, tmp_path / "run")]
    run_command(*words, *small_words())
    assert not list(tmp_path.rglob("mlflow*"))
    assert run_command(*words, *small_words(), "logging.tracker=mlflow")[0] == 0

    tracked = client.get_run(run_id := id_of(tmp_path / "run"))
    names = {
        (line["phase"], name) for line in metrics(finished_run) for name in line.keys() - {"phase", "step"}
    }
    assert tracked.data.metrics.keys() == {f"{phase}/{name}" for phase, name in names}
    for phase, name in names:
        assert curve(client, run_id, f"{phase}/{name}") == logged(finished_run, phase, name)
    assert (tracked.info.run_name, tracked.info.status) == ("run", "FINISHED")
    assert (tracked.data.params["model.generator.width"], tracked.data.tags["max_steps"]) == ("4", "3")
    sheets = [each.path for each in client.list_artifacts(run_id, "images") if each.path.endswith(".png")]
    assert len(sheets) == len(list(finished_run.folder.glob("samples/*/*.jpg"))) > 0


def test_a_killed_and_then_lengthened_run_continues_its_tracked_run(client, store, finished_run, tmp_path):
    run = tracked_copy(finished_run, tmp_path / "run", "mlflow")
    whole = run.metrics_file.read_text()
    run.metrics_file.write_text("".join(whole.splitlines(keepends=True)[:-2]))
    with pytest.raises(KeyboardInterrupt), tracking(run, trackers.connect(run.settings), pytest.fail):
        raise KeyboardInterrupt
    run_id = id_of(run.folder)
    assert client.get_run(run_id).info.status == "KILLED"
    assert len(curve(client, run_id, "correction/images")) == 1

    run.metrics_file.write_text(whole)
    send(run)
    lengths = {"max_steps": 4, "matching.images": 12, "correction.images": 8, "logging.tracker": "mlflow"}
    longer = train_here(store, run.folder, lengths)
    send(longer)
    assert id_of(run.folder) == run_id
    assert client.get_run(run_id).data.tags["max_steps"] == "4"
    for label, source, phase, steps in [
        ("synthesis", longer, "synthesis", 4),
        ("correction", finished_run, "correction", 3),
        ("correction-2", longer, "correction", 2),
    ]:
        sent = curve(client, run_id, f"{label}/loss/damsm")
        assert (len(sent), sent) == (steps, logged(source, phase, "loss/damsm"))


def test_an_outage_warns_once_and_the_logs_are_sent_after_it(client, finished_run, tmp_path):
    run, warnings = tracked_copy(finished_run, tmp_path / "run", "mlflow"), []
    tracked = TrackedRun(run, trackers.connect(run.settings), warnings.append)
    tracked.open()
    client.delete_run(run_id := id_of(run.folder))  # MLflow then refuses its metrics.
    for _ in range(2):
        tracked.send()
    client.restore_run(run_id)
    tracked.close(None)
    assert [warning[:31] for warning in warnings] == ["warning: Logs could not be sent"]
    assert curve(client, run_id, "synthesis/images") == logged(run, "synthesis", "images")


def test_a_tracker_that_cannot_be_used_is_refused(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(RayganError, match="Check MLFLOW_TRACKING_URI"):
        trackers.connect(small_settings({"logging.tracker": "mlflow"}))
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(RayganError, match="pip install wandb"):
        trackers.connect(small_settings({"logging.tracker": "wandb"}))


def wandb_records(file):
    """The file is a LevelDB log: a header, and then blocks of 32 kB that hold whole or split records."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, parts = file.read_bytes(), 7, b""
    while at + 7 <= len(content):
        if (room := -at % 2**15) < 7:
            at += room
        _, length, kind = struct.unpack_from("<IHB", content, at)
        parts, at = parts + content[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):
            yield Record.FromString(parts)
            parts = b""


def test_wandb_gets_each_step_once_under_one_id(finished_run, tmp_path):
    run = tracked_copy(finished_run, tmp_path / "run", "wandb")
    whole = run.metrics_file.read_text()
    run.metrics_file.write_text("".join(whole.splitlines(keepends=True)[:4]))
    send(run)
    run.metrics_file.write_text(whole)
    send(run)

    folder = type(tmp_path)(os.environ["WANDB_DIR"])
    files = sorted(folder.glob("wandb/offline-run-*/*.wandb"), key=os.path.getmtime)
    records = [record for file in files for record in wandb_records(file)]
    starts = [record.run for record in records if record.HasField("run")]
    assert {(start.run_id, start.project) for start in starts} == {(id_of(run.folder, "wandb"), "raygan")}
    rows = [
        {"/".join(item.nested_key) or item.key: json.loads(item.value_json) for item in record.history.item}
        for record in records
        if record.HasField("history")
    ]
    assert [row["_step"] for row in rows] == list(range(9))
    for phase in PHASES:
        sent = [(row[f"{phase}/step"], row[f"{phase}/seconds"]) for row in rows if f"{phase}/step" in row]
        assert sent == logged(run, phase, "seconds")
    config = {item.key: item.value_json for record in records for item in record.config.update}
    assert config["model.generator.width"] == "4"
    sheets = {
        Image.open(file).size for file in folder.glob("wandb/offline-run-*/files/media/images/**/*.jpg")
    }
    assert sheets == {Image.open(file.path).size for file in run.folder.glob("samples/*/*.jpg")}
