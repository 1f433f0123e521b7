"""Sweeps on a real, embedded Ray."""

import contextlib

import psutil

import raygan
from raygan.files import locate
from raygan.recipes import resolve
from raygan.tune.ledger import Ledger
from tests.processes import start, wait_until
from tests.training import SMALL_WORDS, metrics, open_run


def test_a_killed_sweep_of_two_worker_trials_resumes_and_goes_on_past_a_divergence(
    store, finished_run, tmp_path
):
    (tmp_path / "sweep.yaml").write_text(
        "recipe: dm-gan\nmethod: grid\nworkers: 2\nsearch: {loss.gamma3: {values: [1.0e+39, 5]}}"
    )
    ledger = Ledger(locate(tmp_path / "out"))
    words = ["tune", tmp_path / "sweep.yaml", "--data", store.path, "--out", ledger.folder, "--size", "tiny"]
    words += [*SMALL_WORDS, f"validation.judge={finished_run.folder}"]

    process = start(*words)
    wait_until(lambda: (ledger.run_folder(1) / "run.json").exists(), process)
    for member in [process, *process.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()
    first = ledger.run_folder(0) / "metrics.jsonl"
    written = first.stat().st_mtime_ns

    process = start(*words)
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 0, errors
    assert first.stat().st_mtime_ns == written
    assert [trial.status for trial in ledger.trials()] == ["finished", "diverged", "finished"]
    assert "damsm was nan" in ledger.trial(1).cause
    assert "is best" in output

    last, shared = open_run(ledger.run_folder(2)), open_run(ledger.folder / "shared")
    assert last.settings.micro_batches == 2
    assert metrics(last)[:3] == metrics(shared)
    assert not list(ledger.folder.glob("trials/*/checkpoints"))
    assert (
        resolve(str(ledger.folder / "best.yaml"), "tiny").loss.gamma3 == ledger.best().values["loss.gamma3"]
    )
    assert len(raygan.load(ledger.run_folder(ledger.best().number)).generate("a bird")) == 1
