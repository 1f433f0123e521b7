"""`--minutes`, `--dry-run`, `--resolution` and the time that a run has left."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from raygan import RayganError
from raygan.recipes import at_resolution, resolve
from raygan.training.budget import (
    PHASE_SECONDS,
    START_SECONDS,
    Costs,
    fitted_to_budget,
    seconds_after_each_phase,
)
from raygan.training.deadline import Deadline
from raygan.training.planning import TrainRequest, planned_run
from raygan.training.progress import Progress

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


def synthesis_at(run, slowdown):
    """The step and time at which it is cut short, and its deadline. `slowdown` is given the share done."""
    deadline, steps = Deadline(run, COSTS, 0), run.steps_wanted("synthesis")
    now = COSTS.total(run) - seconds_after_each_phase(run, COSTS)["layout"]
    for step in range(1, steps + 1):
        now += STEP_SECONDS["synthesis"] * slowdown(step / steps)
        deadline.observe(Progress("synthesis", step, steps, 0, 0, 0), now)
        if deadline.steps:
            break
    return step, now, deadline


@pytest.mark.parametrize("slowdown", [1.2, 1.5, 1.9])
def test_a_run_that_falls_behind_still_cools_down_and_ends_on_time(run, slowdown):
    run = fitted_to_budget(run, COSTS, 60, 0)
    step, now, deadline = synthesis_at(run, lambda _: slowdown)
    steps = deadline.shortened().steps_wanted("synthesis")
    assert step == pytest.approx((1 - run.settings.synthesis.cooldown) * steps, abs=2)
    rest = START_SECONDS + PHASE_SECONDS + (steps - step) * slowdown * STEP_SECONDS["synthesis"]
    assert now + rest + COSTS.of_phases(run)["correction"] == pytest.approx(3600, abs=20)


def test_a_very_slow_run_keeps_half_of_its_steps(run):
    *_, deadline = synthesis_at(run, lambda _: 10)
    assert deadline.steps == pytest.approx(run.steps_wanted("synthesis") / 2, abs=1)


def test_a_run_that_catches_up_or_has_a_stated_length_is_not_shortened(run, store, tmp_path):
    assert not synthesis_at(run, lambda share: 5 if share < 0.02 else 0.9)[-1].steps
    stated = planned(store, tmp_path, {"synthesis.images": 100_000})
    assert not synthesis_at(stated, lambda _: 2)[-1].steps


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
