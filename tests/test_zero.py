"""ZeRO, on two processes without Ray."""

import os
import warnings
from collections import Counter

import pytest
import torch
import torch.distributed as dist
from torch.utils._python_dispatch import TorchDispatchMode

from raygan.training.checkpoint_files import read_latest
from raygan.training.loop import train
from raygan.training.planning import TrainRequest, begin, planned_run
from tests.training import CPU, PHASES, SMALL, copy_of, open_run, train_here

# Equal layouts, so that equal sums are taken in equal order.
EXACT = {"micro_batches": 2, "runtime.channels_last": False}


class Collectives(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        if function.namespace == "c10d":
            self.counts[function.__name__.partition(".")[0].strip("_")] += 1
        if function is torch.ops.c10d.allreduce_.default:
            self.counts["bytes"] += sum(tensor.nbytes for tensor in arguments[0])
        return function(*arguments, **keywords or {})


def work(rank, meeting, runs, counted):
    warnings.simplefilter("ignore", FutureWarning)  # DeepSpeed's, at every step.
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "LOCAL_RANK": "0"}
    dist.init_process_group("gloo", store=dist.FileStore(meeting, 2), rank=rank, world_size=2)
    for folder, phase in runs:
        train(open_run(folder), CPU, leave_at(phase, 2))
    for folder in counted:
        count_collectives(folder)


def count_collectives(folder):
    counts = []
    with Collectives() as seen:
        train(open_run(folder), CPU, lambda _: counts.append(seen.counts.copy()))
    if dist.get_rank() == 0:
        torch.save(dict(counts[-1] - counts[-2]), folder / "collectives")


def leave_at(phase, step):
    return lambda progress: progress[:2] == (phase, step)


def assert_same_state(sharded, plain, phase, **tolerance):
    states = [read_latest(open_run(folder), phase) for folder in (sharded, plain)]
    # Where a softmax over words cancels this bias, its gradient is rounding, which Adam scales to a step.
    for name in (name for name in states[1] if name.endswith("memory.key.bias")):
        has_gradient = states[1][f"learner_adam/{name.partition('/')[2]}/exp_avg_sq"].sqrt() > 1e-7
        for state in states:
            state[name] = state[name][has_gradient]
    torch.testing.assert_close(*states, **tolerance)


@pytest.fixture(scope="module")
def on_two(store, tmp_path_factory):
    """In each phase, step 1 at stage 0 on one worker; step 2 at each stage on two; step 3 at another on one.

    Each comparison spans a step or two, since a GAN soon amplifies rounding.
    """
    folder, runs = tmp_path_factory.mktemp("zero"), []

    def planned(out, changes):
        request = TrainRequest(
            "dm-manigan", str(store.path), str(out), "tiny", overrides=SMALL | EXACT | changes, strict=False
        )
        with planned_run(request, None) as run:
            begin(run)
        return out

    for phase in PHASES:
        plain = train_here(store, folder / "plain", EXACT, report=leave_at(phase, 1))
        for stage in (1, 2):
            runs.append(
                (planned(copy_of(plain, folder / f"{phase} {stage}"), {"runtime.zero_stage": stage}), phase)
            )
        copy_of(train_here(store, folder / "plain", EXACT, report=leave_at(phase, 2)), folder / f"{phase} 0")
    for stage in (0, 1, 2):
        changes = {"micro_batches": 3, "runtime.zero_stage": stage, "max_steps": 1}
        runs.append((planned(folder / f"unequal {stage}", changes), None))
        changes |= {"runtime.exchange": "bfloat16", "last_phase": "matching"}
        runs.append((planned(folder / f"rounded {stage}", changes), None))
    changes = {"last_phase": "synthesis", "max_steps": 4, "logging.every_steps": 50}
    counted = [
        planned(folder / name, changes | {"runtime.precision": name}) for name in ("float32", "bfloat16")
    ]
    torch.multiprocessing.spawn(work, (str(folder / "meeting"), runs, counted), nprocs=2)
    return folder


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize("phase", PHASES)
def test_each_stage_takes_stage_0s_step_and_resumes_on_any_other(store, on_two, tmp_path, phase, stage):
    sharded, plain = on_two / f"{phase} {stage}", copy_of(open_run(on_two / f"{phase} 0"), tmp_path)
    assert_same_state(sharded, plain, phase, rtol=1e-4, atol=1e-5)
    train_here(store, sharded, EXACT | {"runtime.zero_stage": 2 * (stage == 1)}, report=leave_at(phase, 3))
    train_here(store, plain, EXACT, report=leave_at(phase, 3))
    assert_same_state(sharded, plain, phase, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("stage", [0, 1, 2])
def test_two_workers_share_three_micro_batches(store, on_two, tmp_path, stage):
    """Adam's first step hardly depends on the gradients' size, so their moments are what counts."""
    two = open_run(on_two / f"unequal {stage}")
    one = train_here(store, tmp_path, EXACT | {"micro_batches": 3, "max_steps": 1})
    for phase in PHASES:
        states = [read_latest(run, phase) for run in (two, one)]
        for side in {name.partition("/")[0] for name in states[1] if "_adam/" in name}:
            names = [name for name in states[1] if name.startswith(side) and name.endswith("exp_avg")]
            got, expected = (torch.cat([state[name].flatten() for name in names]) for state in states)
            assert (got - expected).norm() < 0.01 * expected.norm()
    for got, expected in zip(two.metrics(), one.metrics(), strict=True):
        for name in (name for name in expected if name.startswith("loss/")):
            assert got[name] == pytest.approx(expected[name], rel=0.01)


@pytest.mark.parametrize("stage", [0, 1, 2])
def test_a_bfloat16_exchange_only_rounds_the_gradients(on_two, stage):
    states = [
        read_latest(open_run(on_two / f"{name} {stage}"), "matching") for name in ("rounded", "unequal")
    ]
    names = [name for name in states[1] if name.endswith("exp_avg")]
    got, expected = (torch.cat([state[name].flatten() for name in names]) for state in states)
    assert 1e-4 < (got - expected).norm() / expected.norm() < 2**-7


def test_a_step_has_two_all_reduces_and_the_hosts_word_and_half_the_bytes_in_bfloat16(on_two):
    full, half = (torch.load(on_two / name / "collectives") for name in ("float32", "bfloat16"))
    assert full.pop("bytes") == 2 * half.pop("bytes") > 0
    assert full == half == {"allreduce": 2, "broadcast": 1}


def test_zero_trains_beside_channels_last_networks(store, finished_run, tmp_path):
    run = train_here(store, tmp_path, {"runtime.zero_stage": 2})
    first_losses = [each.metrics()[0]["loss/damsm"] for each in (run, finished_run)]
    assert first_losses[0] == pytest.approx(first_losses[1], rel=1e-5)
    assert not run.phases_left()
