"""The real code on the stand-in for a GPU, against the CPU. test_second_device.py gives it a process."""

import contextlib
import itertools
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg  # Registers the backend "fake".
from deepspeed.accelerator import get_accelerator
from PIL import Image

import raygan
from raygan import devices
from raygan.evaluation import report
from raygan.evaluation.columns import COLUMNS, WITHOUT_DOWNLOADS, MetricInputs
from raygan.evaluation.comparison import Comparison
from raygan.evaluation.evaluate import Evaluation, Plan
from raygan.precision import full_precision
from raygan.training.step import Step
from tests.pictures import largest_difference, noise_picture, saved
from tests.second_device import SECOND, without_waiting
from tests.serving import pictures_in, served_here
from tests.steps import EVERY_PART, FEWER_STAGES, IN_FLOAT32, assert_alike, measured_step
from tests.training import CPU, copy_of, final_state, metrics, shallow_dino_file, small_settings, train_here

CAPTION = "a red bird with blue wings"


@pytest.fixture(autouse=True, scope="module")
def _one_worker_that_never_waits():
    def step(*arguments, take=Step.__call__):
        with without_waiting():
            return take(*arguments)

    # Among one worker, an exchange changes nothing.
    dist.init_process_group("cpu:gloo,second:fake", store=dist.HashStore(), rank=0, world_size=1)
    with mock.patch.object(Step, "__call__", step), mock.patch.dict("os.environ", LOCAL_RANK="0"):
        yield


@contextlib.contextmanager
def using(device):
    """Makes it the device that raygan and DeepSpeed pick."""
    modules = [module for name, module in sys.modules.items() if name.startswith("raygan.")]
    best_device = devices.best_device
    with contextlib.ExitStack() as patches:
        for module in (module for module in modules if vars(module).get("best_device") is best_device):
            patches.enter_context(mock.patch.object(module, "best_device", return_value=device))
        patches.enter_context(mock.patch.object(get_accelerator(), "device_name", return_value=str(device)))
        yield


def on_both(work):
    results = []
    for device in (SECOND, CPU):
        with using(device):
            results.append(work(device))
    return results


def assert_same_pictures(found, expected):
    assert max(largest_difference(*pair) for pair in zip(found, expected, strict=True)) <= 1


@pytest.mark.parametrize(
    ("misuse", "complaint"),
    [
        (lambda values: values + torch.ones(3), "mixes devices"),
        (lambda values: torch.cat([torch.ones(3), values]), "mixes devices"),
        (lambda values: torch.tensor(0.0).add_(values.sum()), "mixes devices"),
        (lambda values: torch.ones(3)[values.long()], "mixes devices"),
        (lambda values: values.index_select(0, torch.tensor([0])), "mixes devices"),
        (lambda values: torch.nn.Conv1d(1, 1, 1)(values[None]), "mixes devices|should be the same"),
        (lambda values: values.numpy(), "can't convert second"),
        (np.asarray, "can't convert second"),
        (lambda values: torch.rand(3, device=SECOND, generator=torch.Generator()), "generator"),
    ],
)
def test_the_device_always_rejects(misuse, complaint):
    with pytest.raises((RuntimeError, TypeError), match=complaint):
        misuse(torch.ones(3, device=SECOND))


@pytest.mark.parametrize(
    "wait",
    [
        lambda values: values[0].item(),
        lambda values: bool(values[0]),
        lambda values: values.tolist(),
        lambda values: values.cpu(),
        lambda values: values.nonzero(),
        lambda values: values[values > 0],
        lambda values: values[torch.tensor([0])],
        lambda values: torch.tensor([1.0], device=values.device),
    ],
)
def test_the_device_rejects_within_a_step(wait):
    values = torch.ones(3, device=SECOND) * torch.tensor(2.0)
    wait(values)
    with without_waiting(), pytest.raises(RuntimeError, match="waits for the device"):
        wait(values)


def test_full_precision_is_for_the_tensors_own_device():
    values = torch.ones(3, device=SECOND)
    with torch.autocast(SECOND.type, torch.bfloat16), full_precision(values):
        assert not torch.is_autocast_enabled(SECOND.type)


@pytest.mark.parametrize(("recipe", "phase"), EVERY_PART)
def test_a_step_has_the_cpus_gradients(recipe, phase):
    assert_alike(*on_both(lambda device: measured_step(recipe, phase, device)), IN_FLOAT32)


@pytest.fixture(scope="module", params=["dm-manigan", "swift"])
def runs(request, split_store, tmp_path_factory):
    """On each device: two steps of each phase, with a stop and a resume between them."""
    recipe, changes = request.param, FEWER_STAGES[request.param] | {"data.words": 8, "max_steps": 2}

    def trained(device):
        folder = tmp_path_factory.mktemp(device.type)
        phases = small_settings(recipe=recipe).active_phases
        for left in (phases[done:] for done in range(len(phases) + 1)):
            run = train_here(
                split_store, folder, changes, recipe, lambda progress: progress.step == 1, device
            )
            assert run.phases_left() == left
        return run

    return on_both(trained)


def test_a_run_trains_resumes_and_validates_as_on_the_cpu(runs):
    def measures(run):
        return {
            (line["phase"], line["step"], name): value
            for line in metrics(run)
            for name, value in line.items()
            if name.startswith(("loss/", "validation/"))
        }

    found, expected = map(measures, runs)
    assert ("correction", 2, "validation/score") in found
    assert found == pytest.approx(expected, rel=1e-2, abs=1e-4)


def test_a_run_saves_the_cpus_checkpoints_and_sample_sheets(runs):
    found, expected = map(final_state, runs)
    assert found.keys() == expected.keys()
    # By phase and group, since Adam makes a whole step of a gradient that is only rounding.
    for _, group in itertools.groupby(sorted(expected), lambda name: name.split("/")[:2]):
        names = [name for name in group if expected[name].dim()]
        own, wanted = (torch.cat([state[name].flatten() for name in names]) for state in (found, expected))
        assert (own - wanted).norm() < 0.01 * wanted.norm(), names[0]

    sheets = [sorted(run.folder.glob("samples/*/*.jpg")) for run in runs]
    assert len(sheets[0]) >= 2
    for files in zip(*sheets, strict=True):
        own, wanted = (np.asarray(Image.open(file), int) for file in files)
        assert np.abs(own - wanted).mean() < 0.5


def test_a_model_generates_morphs_and_edits_as_on_the_cpu(runs):
    mask = Image.linear_gradient("L").resize((90, 70))

    def pictures(device):
        model = raygan.load(runs[0].folder)
        assert model.device == device
        return [
            *model.generate(CAPTION, count=3),  # Three are padded to four.
            *model.morph(CAPTION, "a green bird", end_seed=1, frames=3),
            model.edit(noise_picture(90, 70), CAPTION, mask=mask),
        ]

    assert_same_pictures(*on_both(pictures))


def test_the_recolouring_editor_edits_as_on_the_cpu():
    photo, mask = noise_picture(6, 4).resize((90, 70)), Image.new("L", (90, 70), 255)

    def pictures(_):
        model = raygan.load("pretrained:birds")
        model.card = model.card.model_copy(update={"dino": shallow_dino_file()})
        return [model.edit(photo, "make it green", mask=mask)]

    assert_same_pictures(*on_both(pictures))


def test_the_servers_answer_as_on_the_cpu(runs):
    def pictures(_):
        images = served_here(runs[0].folder).images
        photo, seed = saved(noise_picture(90, 70)), {"seed": 5}
        replies = [
            images.generate(prompt=CAPTION, n=3, extra_body=seed),
            images.edit(image=photo, prompt=CAPTION, extra_body=seed),
        ]
        return [picture for reply in replies for picture in pictures_in(reply)]

    assert_same_pictures(*on_both(pictures))


def test_scores_and_their_report_are_the_cpus(runs, split_store, tmp_path, monkeypatch):
    def scores(device):
        # Scores and features are kept, with the model, the data and in the cache.
        monkeypatch.setenv("RAYGAN_CACHE", str(tmp_path / device.type / "cache"))
        folder = copy_of(runs[0], tmp_path / device.type / "run")
        store = shutil.copytree(split_store.path.path, tmp_path / device.type / "store")
        evaluation = Evaluation([str(folder)], Plan(str(store), 6, scores=WITHOUT_DOWNLOADS))
        (card,), (candidate,) = evaluation.run(), evaluation.candidates
        assert candidate.model.device == device
        entries = {CAPTION: report.Entry(candidate, [], {})}
        assert CAPTION in report.render(Comparison.of_cards({CAPTION: card}), entries, evaluation.data)
        return {
            (task, name, key): score.value
            for task, rows in card.tasks.items()
            for name, row in rows.items()
            for key, score in row.items()
        }

    found, expected = on_both(scores)
    assert ("edit", "model", "text_similarity") in found
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("samples", [4, 40])  # Fewer than the features, and more.
@pytest.mark.parametrize("score", ["fid", "kid"])
def test_distances_between_sets_are_the_cpus(score, samples):
    drawn, real = ({"inception": torch.randn(samples, 8)} for _ in range(2))
    inputs = MetricInputs(population=drawn, real_set=real)
    found, expected = on_both(lambda _: COLUMNS[score].measure(inputs, "inception").estimate.value)
    assert found == pytest.approx(expected)
