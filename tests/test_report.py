import shutil

import numpy as np
import pytest
from PIL import Image

import raygan
from raygan.cluster.comparing import Outputs, compare
from raygan.cluster.observer import Observer
from raygan.cluster.scoring import ScoringOptions
from raygan.evaluation import curves, explanations, galleries
from raygan.evaluation.columns import COLUMNS, TASK_COLUMNS, WITHOUT_DOWNLOADS
from raygan.evaluation.eval_set import EvalData
from raygan.evaluation.figures import heat_map
from tests.browser import chromium
from tests.training import copy_of, metrics

NAME = 'a_long_"name"_<i>' * 4


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_explains_what_it_shows_and_fits_a_phone(finished_run, split_store, tmp_path):
    models = {NAME: [str(copy_of(finished_run, tmp_path / "run"))]}
    options = ScoringOptions(str(split_store.path), samples=5, scores=WITHOUT_DOWNLOADS)
    compare(models, Outputs(tmp_path / "report.html"), options, Observer())
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.set_content((tmp_path / "report.html").read_text())
        text, cells = page.inner_text("body"), page.locator(".scores td")
        assert cells.first.get_attribute("data-name") == NAME
        assert cells.evaluate_all("cells => cells.every(cell => cell.getBoundingClientRect().right <= 360)")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        edit_scores = page.locator(".scores").last.locator("tbody th").all_text_contents()
        assert page.locator(".examples p:has(del):has(ins)").count() == 5
    assert {"MP ↑5\xa0samples", "body colour ↑2\xa0samples", "crown colour ↑1\xa0sample"} <= set(edit_scores)
    assert all(meaning in text for meaning in (explanations.SCORES["mp"], *explanations.REFERENCES.values()))
    assert "The model was trained with" in text
    assert "CLIP" not in text


def test_every_score_task_and_validation_curve_has_a_definition(finished_run):
    assert explanations.SCORES.keys() == COLUMNS.keys()
    assert explanations.TASKS.keys() == TASK_COLUMNS.keys()
    logged = {key for line in metrics(finished_run) for key in line if key.startswith("validation/")}
    assert logged == {f"validation/{name}" for name in explanations.CURVES}


def test_each_phase_has_its_own_panel_and_each_seed_its_own_line(monkeypatch):
    def run(*points):
        return [
            {"phase": phase, "seconds": 60 * minute, "validation/score": score}
            for minute, (phase, score) in enumerate(points)
        ]

    monkeypatch.setattr(curves, "panel_chart", lambda panels, *_, **__: panels)
    rows = {"a": [run(("synthesis", 8), ("correction", 3)), run(("synthesis", 7))], "b": [run(("layout", 1))]}
    (chart,) = curves.validation_charts(rows)
    assert chart.source == {
        "layout phase": {"b": [([0], [1])]},
        "synthesis phase": {"a": [([0], [8]), ([0], [7])]},
        "correction phase": {"a": [([1], [3])]},
    }


def test_attention_shows_on_black_as_on_white():
    black, white = (Image.new("RGB", (4, 4), colour) for colour in ("black", "white"))
    attended, ignored = heat_map(np.ones((2, 2)), black), heat_map(np.zeros((2, 2)), white)
    assert np.mean(attended) > 3 * np.mean(ignored)


def test_a_change_map_marks_only_what_changed():
    photo = Image.new("RGB", (6, 4), "white")
    edit = photo.copy()
    edit.putpixel((5, 1), (0, 0, 0))
    changed, same = (np.asarray(galleries.change_map(photo, each)) for each in (edit, photo))
    assert np.argwhere((changed != same).any(2)).tolist() == [[1, 5]]


def test_the_correctors_picture_is_told_from_the_last_stages(finished_run, split_store):
    model = raygan.load(finished_run.folder)
    model.system.corrects_text = True
    example, _ = galleries.stage_examples(model, EvalData(str(split_store.path), "test", 0, 0, 2))
    assert list(example.stages)[-2:] == ["stage 3, 64 px", "after the corrector, 64 px"]
