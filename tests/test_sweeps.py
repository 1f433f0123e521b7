"""Sweep files, the search and its results. Ray is not started."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from raygan import RayganError
from raygan.files import locate
from raygan.recipes import resolve
from raygan.tune import results
from raygan.tune.suggesting import suggest
from raygan.tune.sweep import SearchSpace, Sweep
from raygan.tune.trial_store import Trial, TrialStore
from tests.processes import ROOT

FILES = sorted((ROOT / "tuning").glob("*.yaml"))


def space_of(name, size="tiny", **flags):
    return SearchSpace(Sweep.read(str(ROOT / f"tuning/{name}.yaml"), flags), size)


def searched(space, score, count):
    trials = []
    for number in range(count):
        values = suggest(space, number, trials)
        trials.append(Trial(number=number, values=values, status="finished", scores=[score(values)]))
    return trials


@pytest.mark.parametrize("size", ["tiny", "paper"])
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_a_shipped_sweep_starts_with_the_recipes_own_values(file, size):
    space = SearchSpace(Sweep.read(str(file)), size)
    first, second = searched(space, lambda _: 0.5, 2)
    own = resolve(space.sweep.recipe, size, space.design)
    assert space.resolve(first.values) == own != space.resolve(second.values)


def test_a_built_in_sweep_is_found_outside_a_clone_unless_the_user_has_that_file(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert Sweep.read("gammas") == Sweep.read("tuning/gammas.yaml") == space_of("gammas").sweep
    (tmp_path / "tuning").mkdir()
    (tmp_path / "tuning/gammas.yaml").write_text("recipe: gan-cls\nsearch: {seed: {values: [1]}}")
    assert Sweep.read("tuning/gammas.yaml").recipe == "gan-cls"


def test_a_grid_tries_each_point_once():
    space = space_of("ecagan_grid", trials=99)
    assert [trial.values["loss.perceptual"] for trial in searched(space, lambda _: 0, space.trials)] == [
        1,
        0,
        0.1,
        5,
        10,
    ]


@given(st.integers(0, 1000))
def test_suggestions_are_new_in_range_and_follow_from_the_trial_store_alone(seed):
    search = {"loss.kl": {"range": [0.5, 2], "relative": True}, "synthesis.batch_size": {"range": [2, 6]}}
    space = SearchSpace(Sweep(recipe="dm-gan", search=search, settings={"seed": seed}), "tiny")
    trials = searched(space, lambda values: values["loss.kl"], 9)
    assert len({json.dumps(trial.values) for trial in trials}) == 9
    assert suggest(space, 8, trials[:8]) == trials[8].values
    for values in (trial.values for trial in trials[1:]):
        assert 0.025 <= values["loss.kl"] <= 0.1
        assert values["synthesis.batch_size"] in range(2, 7)


def test_the_search_leaves_a_harmful_value():
    trials = searched(space_of("weights_and_gammas"), lambda values: values["loss.damsm"] > 0, 30)
    later = [trial.values["loss.damsm"] for trial in trials[10:]]
    assert 10 * later.count(0) < len(later)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("search: {loss.damsn: {values: [1]}}", "Did you mean loss.damsm?"),
        ("search: {loss.kl: {range: [2, 1]}}", "from low to high"),
        ("search: {loss.kl: {range: [0, 1], log: true}}", "above 0"),
        ("search: {loss.kl: {range: [-1, 1]}}", "Bad setting loss.kl=-1"),
        ("search: {loss.kl: [1, 2]}", "write {values: [1, 2]}"),
        ("search: {loss.perceptual: {values: [2], relative: true}}", "search nothing"),
        ("search: {validation.samples: {values: [2]}}", "cannot be swept"),
        ("search: {correction.learning_rate: {values: [1]}}", "reads correction.learning_rate"),
        ("search: {model.generator.kind: {values: [staged, boxed]}}", "first_size is one of 32"),
        ("search: {loss.kl: {range: [1, 2]}}\nmethod: grid", "a grid needs values"),
        ("search: {loss.kl: {values: [1]}}\ntrails: 3", "Did you mean trials?"),
        ("search: {loss.kl: {values: [1]}}\nworkers: 5000", "there is room for"),
        ("search: {loss.kl: {values: [1]}}\nsettings: {protocol: paper}", "would have none"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_starts(run_command, store, tmp_path, text, cause):
    (tmp_path / "sweep.yaml").write_text(f"recipe: dm-gan\n{text}")
    status, _, errors = run_command("tune", "sweep.yaml", "--data", store.path, "--out", "out")
    assert status == 1
    assert cause in errors
    assert not (tmp_path / "out").exists()


def test_a_folder_resumes_only_its_own_sweep(tmp_path):
    trial_store = TrialStore(locate(tmp_path))
    trial_store.begin(space_of("gammas"), "data")
    trial_store.begin(space_of("gammas", trials=50), "data")
    with pytest.raises(RayganError, match="its data is data, not other"):
        trial_store.begin(space_of("gammas"), "other")
    with pytest.raises(RayganError, match=r"its search\.loss\.gamma1"):
        trial_store.begin(space_of("gammas_everywhere"), "data")


def test_the_best_is_a_finished_trial_and_its_file_is_a_recipe(tmp_path):
    space, trial_store = space_of("loss_weights"), TrialStore(locate(tmp_path))
    for number, (status, scores, damsm) in enumerate(
        [
            ("finished", [0.1, 0.2, 0.3], 0.2),
            ("stopped early", [0.9], 1),
            ("finished", [0.1, 0.2, 0.4], 0.4),
            ("diverged", [0.9, 0.9], 2),
        ]
    ):
        trial_store.save(
            Trial(number=number, values=space.baseline | {"loss.damsm": damsm}, status=status, scores=scores)
        )
    results.write(space, trial_store)
    assert [trial.number for trial in trial_store.ranking()] == [2, 0, 1, 3]
    assert [resolve(str(tmp_path / "best.yaml"), size).loss.damsm for size in ("tiny", "paper")] == [0.4, 10]
    assert yaml.safe_load((tmp_path / "best.yaml").read_text())["extends"] == "dm-manigan"
    assert "score against loss.damsm" in (tmp_path / "report.html").read_text()
