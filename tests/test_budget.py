"""`--minutes`, `--dry-run`, `--resolution` and the time that a run has left."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raygan import RayganError
from raygan.recipes import at_resolution, resolve
from raygan.training.budget import Costs, fitted_to_budget, seconds_after_each_phase
from raygan.training.planning import TrainRequest, planned_run

STEP_SECONDS = {"matching": 0.02, "layout": 0.05, "synthesis": 0.12, "correction": 0.03}
COSTS = Costs(STEP_SECONDS, {}, layout_seconds=0.03)
NO_CLIP = {"data.synonyms": False}


def planned(store, folder, changes=None):
    request = TrainRequest("swift", str(store.path), str(folder), "tiny", overrides=NO_CLIP | (changes or {}))
    with planned_run(request, None) as run:
        return run


@pytest.fixture(scope="module")
def run(store, tmp_path_factory):
    return planned(store, tmp_path_factory.mktemp("run"))


@given(st.floats(3, 10_000), st.floats(0, 60))
def test_the_fitted_phases_fill_the_budget(run, minutes, spent):
    total = spent + COSTS.total(fitted_to_budget(run, COSTS, minutes, spent))
    assert 0.99 * 60 * minutes <= total <= 60 * minutes


@given(st.floats(2, 10))
def test_the_generator_gets_half_of_a_short_runs_steps_time(run, minutes):
    fitted = fitted_to_budget(run, COSTS, minutes, 0)
    seconds = {phase: fitted.steps_wanted(phase) * each for phase, each in STEP_SECONDS.items()}
    assert seconds["synthesis"] >= 0.499 * sum(seconds.values())


def test_the_same_command_or_one_without_minutes_resumes_with_the_fitted_lengths(store, tmp_path):
    fitted = fitted_to_budget(planned(store, tmp_path), COSTS, 7, 0)
    fitted.save()
    assert planned(store, tmp_path).record == fitted.record
    assert planned(store, tmp_path, {"synthesis.epochs": 3}).settings.synthesis.images is None


def test_a_stated_length_stays_and_one_that_cannot_fit_is_refused(store, tmp_path):
    run = planned(store, tmp_path, {"layout.images": 960_000})
    assert fitted_to_budget(run, COSTS, 20, 0).settings.layout.images == 960_000
    with pytest.raises(RayganError, match=r"cannot fit in 5 minutes here. Give at least 11, or leave out"):
        fitted_to_budget(run, COSTS, 5, 0)


def test_a_short_budget_finds_the_layouts_of_fewer_photos(run):
    data = run.record.data.model_copy(update={"training_photos": 100_000})
    fitted = fitted_to_budget(replace(run, record=run.record.model_copy(update={"data": data})), COSTS, 10, 0)
    assert fitted.settings.data.max_photos == fitted.record.data.training_photos
    assert COSTS.of_layouts(fitted) == pytest.approx(150, abs=1)


def test_the_time_after_a_phase_is_that_of_the_later_ones(run):
    after, own = seconds_after_each_phase(run, COSTS), COSTS.of_phases(run)
    assert (after["correction"], after["synthesis"]) == (0, own["correction"])
    assert after["matching"] + own["matching"] == pytest.approx(sum(own.values()) + COSTS.of_layouts(run))


@pytest.mark.parametrize(
    ("recipe", "pixels"), [("swift", 64), ("swift", 512), ("dm-gan", 128), ("stackgan", 512), ("df-gan", 64)]
)
def test_a_resolution_is_the_finished_pictures_side(recipe, pixels):
    assert resolve(recipe, "paper", at_resolution(recipe, "paper", {}, pixels)).model.image_size == pixels


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--resolution", 300], "draws at 64, 128, 256, 512 px"),
        (["--minutes", "nan"], "Give a number above 0"),
        (["--minutes", 5, "--steps", 5], "Leave one out"),
        (["--from", "pretrained:cats"], "Choose from pretrained:birds"),
    ],
)
def test_a_bad_option_is_refused_before_ray_starts(run_command, tmp_path, words, message):
    status, _, errors = run_command("train", "swift", "--data", "drawn", "--out", "run", *words)
    assert (status != 0, message in errors, list(tmp_path.iterdir())) == (True, True, [])
