"""Sweeps on a real, embedded Ray."""

import os
import signal
import tempfile
from pathlib import Path

import raygan
from raygan.files import locate
from raygan.recipes import resolve
from raygan.tune.trial_store import TrialStore
from tests.processes import kill_all, start, wait_until
from tests.training import metrics, open_run, small_words


def sweep_command(store, folder, sweep):
    (folder / "sweep.yaml").write_text(sweep)
    words = ["tune", folder / "sweep.yaml", "--data", store.path, "--out", folder / "out", "--size", "tiny"]
    return TrialStore(locate(folder / "out")), words


def test_a_killed_sweep_of_two_worker_trials_resumes_and_goes_on_past_a_divergence(
    store, finished_run, tmp_path
):
    trial_store, words = sweep_command(
        store,
        tmp_path,
        "recipe: dm-gan\nmethod: grid\nworkers: 2\nsearch: {loss.gamma3: {values: [1.0e+39, 5]}}",
    )
    words += [*small_words("dm-gan"), f"validation.judge={finished_run.folder}"]

    process = start(*words)
    wait_until(lambda: (trial_store.run_folder(1) / "run.json").exists(), process)
    kill_all([process, *process.children(recursive=True)])
    first = trial_store.run_folder(0) / "metrics.jsonl"
    written = first.stat().st_mtime_ns

    process = start(*words)
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    assert first.stat().st_mtime_ns == written
    assert [trial.status for trial in trial_store.trials()] == ["finished", "diverged", "finished"]
    assert "damsm was nan" in trial_store.trial(1).cause
    assert "is best" in output

    last, shared = open_run(trial_store.run_folder(2)), open_run(trial_store.folder / "shared")
    assert last.settings.micro_batches == 2
    assert metrics(last)[:3] == metrics(shared)
    assert not list(trial_store.folder.glob("trials/*/checkpoints"))
    assert (
        resolve(str(trial_store.folder / "best.yaml"), "tiny").loss.gamma3
        == trial_store.best().values["loss.gamma3"]
    )
    assert len(raygan.load(trial_store.run_folder(trial_store.best().number)).generate("a bird")) == 1


def test_ctrl_c_saves_the_trials_and_leaves_no_temporary_folder(store, finished_run, tmp_path):
    trial_store, words = sweep_command(
        store,
        tmp_path,
        "recipe: dm-gan\nmethod: grid\ncpus_per_worker: 2\nsearch: {loss.kl: {values: [1, 2, 3]}}",
    )
    relative = os.path.relpath(finished_run.folder)  # A trial has another working directory.
    words += [f"{name}={relative}" for name in ("validation.judge", "pretrained.encoders")]
    words += [
        *(word for word in small_words("dm-gan") if not word.startswith("matching.")),
        "max_steps=null",
        "synthesis.images=1000000",
        "logging.checkpoint_seconds=1000",
    ]
    log = trial_store.run_folder(0) / "metrics.jsonl"
    with tempfile.TemporaryDirectory() as temporary:  # Sockets need a shorter path than tmp_path's.
        process = start(*words, TMPDIR=temporary)
        wait_until(lambda: log.exists() and log.read_text().count("\n") > 30, process)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=300)
        assert (process.returncode, errors.splitlines()[-1][:17]) == (130, "Saved and stopped"), errors
        assert open_run(trial_store.run_folder(0)).steps_done("synthesis") > 30
        assert {trial.status for trial in trial_store.trials()} == {"running"}
        assert not list(Path(temporary).rglob("session_*"))
