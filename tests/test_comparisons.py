import csv
import io
import json
import math
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raygan import RayganError
from raygan.cluster import comparing, launch
from raygan.cluster.ablating import runs_for
from raygan.cluster.observer import Observer
from raygan.cluster.scoring import ScoringOptions
from raygan.cluster.variants import variants_of
from raygan.evaluation import evaluate
from raygan.evaluation.columns import COLUMNS, TASK_COLUMNS
from raygan.evaluation.comparison import Comparison, ScoredRun
from raygan.evaluation.scorecard import Score, Scorecard
from raygan.evaluation.table_files import as_csv, as_latex, escape_latex
from raygan.evaluation.tables import ACROSS_SEEDS, WITHIN_RUN, tabulate
from raygan.recipes.ablation import read_ablation
from raygan.seeds import MAX_SEED
from tests.training import copy_of, small_words, train_here

ODD_NAMES = ["+ACM", "[a] 50% & $x_1^2$ #1", r"*\input{absent} ~ <b>|", "λ ≥ 5, naïve --\nnew"]


def made_up(values_by_row, keys=("fid", "r_precision"), of_tasks=("text",)):
    """Every score has the given values, and R-precision a spread of 0.5 within each run."""

    def row(value):
        fixed = {"title": "", "text": "", "notes": ["Mind\nthis."], "protocol": {"samples": 32}}
        return {
            key: Score(value=value, spread=0.5 if key == "r_precision" else None, **fixed) for key in keys
        }

    def run(seed, value):
        tasks = {task: {"model": row(value), "real photos": row(0.25)} for task in of_tasks}
        return ScoredRun(
            folder="", seed=seed, scorecard=Scorecard(model={}, data={}, tasks=tasks, left_out=[])
        )

    runs = {name: [run(*each) for each in enumerate(values)] for name, values in values_by_row.items()}
    return Comparison.of(runs, "100% {mine}")


def read_csv(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def test_the_deviation_across_seeds_is_apart_from_the_spread_within_a_run():
    comparison = made_up({"three": [1, 2, 6], "one": [4]})
    three, one = (comparison.tasks["text"][name]["r_precision"] for name in ("three", "one"))
    assert (three.mean, three.std_across_seeds, three.std_within_run) == (3, math.sqrt(7), 0.5)
    assert (one.mean, one.std_across_seeds, one.std_within_run) == (4, None, 0.5)
    (table,), spread, _ = tabulate(comparison)
    assert spread == ACROSS_SEEDS
    assert [row.cells["r_precision"].text for row in table.rows] == ["300.0% ± 264.6%", "400.0%", "25.0%"]
    best = [[key for key, cell in row.cells.items() if cell.is_best] for row in table.rows]
    assert best == [["fid"], ["r_precision"], []]
    assert "Seeds (three: 3; one: 1)." in as_latex(comparison)

    (table,), spread, _ = tabulate(made_up({"one": [4]}))
    assert (spread, table.rows[0].cells["r_precision"].text) == (WITHIN_RUN, "400.0% (50.0%)")


def test_a_row_may_have_a_references_name():
    lines = read_csv(as_csv(made_up({"real photos": [1, 3]}, ["fid"])))
    assert [(line["kind"], line["mean"], line["seeds"]) for line in lines] == [
        ("model", "2.0", "2"),
        ("reference", "0.25", ""),
    ]


@given(st.text("=+-@'\",\r\n\t aλ", min_size=1, max_size=6))
def test_a_name_stays_text_in_csv(name):
    line, _ = read_csv(as_csv(made_up({name: [-1]}, ["kid"])))
    assert line["row"] in (name, f"'{name}")
    assert not line["row"].strip().startswith(tuple("=+-@"))
    assert float(line["mean"]) == -1


def test_a_name_stays_text_in_latex():
    assert escape_latex("a_b & 5% #1 {$}\n--") == r"a\_b \& 5\% \#1 \{\$\} -{}-"
    text = as_latex(made_up(dict.fromkeys(ODD_NAMES, (1, 2))))
    assert r"\input" not in text
    assert not any(line.startswith(("[", "*", "this.", "new")) for line in text.splitlines())


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_with_no_package_and_fits_the_page(tmp_path):
    comparison = made_up({"+both": [-0.1, 0.2], "memory": [0.3, 0.4]}, COLUMNS, TASK_COLUMNS)
    (tmp_path / "wide.tex").write_text(as_latex(comparison))
    (tmp_path / "odd.tex").write_text(as_latex(made_up(dict.fromkeys(ODD_NAMES, (1, 2)))))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\begin{document}\input{wide}\input{odd}\end{document}"
    )
    done = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 0, done.stdout
    assert b"Overfull" not in done.stdout


def test_every_score_says_which_way_is_better():
    assert all(column.title in (f"{column.name} ↑", f"{column.name} ↓") for column in COLUMNS.values())


def test_more_seeds_only_add_runs_and_repeats_keep_their_folders():
    rows = {"DM-GAN": 0, "+both": 7}
    assert runs_for(rows, 3, 0)[:4] == runs_for(rows, 2, 0)
    assert runs_for(rows, 2, 0) == [
        ("DM-GAN", 0, "1-dm-gan"),
        ("+both", 7, "2-both"),
        ("DM-GAN", 1, "1-dm-gan-seed-1"),
        ("+both", 8, "2-both-seed-8"),
    ]
    assert runs_for(rows, 1, 1)[2:] == [("DM-GAN", 1, "3-dm-gan-seed-1")]
    with pytest.raises(RayganError, match="Lower --seed"):
        runs_for({"a": MAX_SEED}, 2, 0)


@pytest.mark.parametrize(("labels", "cure"), [(("a", "a"), "its own label"), (("a", "0.10"), "in quotes")])
def test_an_ablation_loses_no_label(tmp_path, labels, cure):
    rows = "".join(f"  {label}: {{recipe: gan-cls}}\n" for label in labels)
    (tmp_path / "mine.yaml").write_text(f"title: Mine\nrows:\n{rows}")
    with pytest.raises(RayganError, match=cure):
        read_ablation(str(tmp_path / "mine.yaml"))


def test_every_row_is_trained_on_every_seed(run_command, store, tmp_path, monkeypatch):
    def train_without_ray(request, observer, reuse_from):
        return train_here(store, request.out, request.overrides, request.recipe, reuse_from=reuse_from)

    monkeypatch.setattr(launch, "train", train_without_ray)
    (tmp_path / "mine.yaml").write_text(
        "title: Mine\nrows:\n  plain: {recipe: gan-cls}\n"
        "  +int: {recipe: gan-cls, settings: {loss.blended_captions: 1}}"
    )
    scoring = ["--samples", 4, "--scores", "pixel_diversity", "--json"]
    training = ["--data", store.path, "--size", "tiny", *small_words("gan-cls"), "--steps", 1, "--seed", 5]
    files = ["--out", "out", "--csv", "scores.csv", "--latex", "scores.tex"]
    status, output, errors = run_command("ablate", "mine.yaml", "--seeds", 2, *training, *scoring, *files)
    assert status == 0, errors
    result = json.loads(output)
    assert {name: [run["seed"] for run in runs] for name, runs in result["runs"].items()} == {
        "plain": [5, 6],
        "+int": [5, 6],
    }
    score = result["tasks"]["text"]["+int"]["pixel_diversity"]
    first, second = score["values"]
    assert score["std_across_seeds"] == pytest.approx(abs(first - second) / math.sqrt(2))
    assert first != second
    line = read_csv((tmp_path / "scores.csv").read_text())[1]
    assert (line["row"], float(line["mean"])) == ("'+int", score["mean"])
    assert "Seeds for each row: 2." in (tmp_path / "scores.tex").read_text()
    page = (tmp_path / "out/report.html").read_text()
    assert all(text in page for text in (ACROSS_SEEDS, "+int, seed 6", "loss.blended_captions"))

    # `compare` finds the same rows by itself, and scoring the models one at a time changes nothing.
    monkeypatch.setattr(evaluate, "MAX_SAMPLES_AT_ONCE", 4)
    for saved in tmp_path.glob("out/*/model/scores"):
        shutil.rmtree(saved)
    again = json.loads(run_command("compare", *sorted(tmp_path.glob("out/[12]-*")), *scoring)[1])
    assert list(again["tasks"]["text"].values()) == list(result["tasks"]["text"].values())


def test_only_runs_that_differ_in_seed_alone_share_a_row(finished_run, tmp_path):
    def run(name, **changes):
        file = copy_of(finished_run, tmp_path / name) / "run.json"
        document = json.loads(file.read_text())
        file.write_text(json.dumps(document | {"settings": document["settings"] | changes}))
        return str(file.parent)

    first, second, copy = run("birds-seed0"), run("birds-seed1", seed=1), run("copy")
    longer, unfinished = run("longer", seed=2, max_steps=4), run("unfinished", seed=3)
    shutil.rmtree(f"{unfinished}/checkpoints/correction")
    assert variants_of([first, longer, second, copy, unfinished, f"{second}/best"]) == {
        "birds": [first, second],
        "longer": [longer],
        "copy": [copy],
        "unfinished": [unfinished],
        "best": [f"{second}/best"],
    }
    assert list(variants_of([copy, second])) == ["copy, birds-seed1"]
    with pytest.raises(RayganError, match="same run twice"):
        comparing.compare({"a": [first, f"{first}/model"]}, comparing.Outputs(), ScoringOptions(), Observer())


@pytest.mark.parametrize(("option", "file"), [("--csv", "mine.csv"), ("--latex", "paper.tex")])
def test_a_table_replaces_only_a_table(run_command, finished_run, tmp_path, option, file):
    (tmp_path / file).write_text("Mine")
    compare = [
        "compare",
        copy_of(finished_run, tmp_path / "run"),
        "--samples",
        2,
        "--scores",
        "pixel_distance",
    ]
    for command in (compare, ["ablate", "capsule", "--data", "absent", "--out", "out"]):
        assert f"another {option}, or --overwrite" in run_command(*command, option, file)[2]
    assert (tmp_path / file).read_text() == "Mine"
    assert run_command(*compare, option, file, "--overwrite")[0] == 0
    assert run_command(*compare, option, file)[0] == 0
