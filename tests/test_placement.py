import pytest

from raygan import RayganError
from raygan.cluster import demand
from raygan.cluster.demand import NO_STEP, Demand, choose_device
from raygan.cluster.placement import Capacity
from raygan.recipes import resolve
from raygan.training.planning import WorkerRange

HEAD, ONE_GPU = {"CPU": 2}, {"CPU": 8, "GPU": 1}


@pytest.fixture
def cluster(monkeypatch):
    def having(up, can_start=(), is_elastic=True):
        monkeypatch.setattr(demand, "is_elastic", lambda: is_elastic)
        monkeypatch.setattr(demand, "present_capacity", lambda: Capacity(up))
        monkeypatch.setattr(demand, "autoscaled_capacity", lambda: Capacity(can_start))

    return having


@pytest.mark.parametrize(
    ("nodes", "workers", "cores"),
    [([{"CPU": 8}], 1, 8), ([{"CPU": 8}], 3, 2), ([{"CPU": 3}, {"CPU": 3}], 3, 1), ([{"CPU": 2}], 3, 0.5)],
)
def test_workers_are_given_the_cores_that_fit(nodes, workers, cores):
    assert Capacity(nodes).cores_per_worker(workers) == {"CPU": cores}


@pytest.mark.parametrize(
    ("up", "can_start", "size", "steps", "expected"),
    [
        ([HEAD], [], "paper", None, "gpu"),
        ([HEAD], [], "paper", 2, "cpu"),
        ([HEAD], [], "tiny", None, "cpu"),
        ([HEAD], [ONE_GPU], "tiny", 2, "gpu"),
        ([HEAD, ONE_GPU], [], "tiny", 2, "gpu"),
    ],
)
def test_a_cluster_trains_on_the_cpu_only_where_that_is_surely_meant(
    cluster, up, can_start, size, steps, expected
):
    cluster(up, can_start)
    settings = resolve("dm-gan", size, {"max_steps": steps})
    assert choose_device(None, settings) == expected
    assert choose_device("cpu", settings) == "cpu"


@pytest.mark.parametrize(
    ("asked", "micro_batches", "expected"),
    [
        (None, None, [1, 2]),
        ((2, 8), None, [2, 4]),
        ((3, 3), None, [3]),
        ((3, 3), 4, [2]),
        ((2, 2), 1, [1]),
        ((1, 6), 12, [1, 2, 3, 4, 6]),
        ((1, 5), NO_STEP, [1, 2, 3, 4, 5]),
    ],
)
def test_the_numbers_of_workers_divide_the_micro_batches(cluster, asked, micro_batches, expected):
    cluster([HEAD, ONE_GPU, ONE_GPU], [ONE_GPU] * 6)
    assert Demand.of("gpu", asked and WorkerRange(*asked), micro_batches).counts == expected


def test_by_default_each_gpu_gets_a_worker(cluster):
    cluster([HEAD, {"CPU": 32, "GPU": 4}], is_elastic=False)
    assert Demand.of(choose_device(), None, None).wait(print) == (4, {"GPU": 1})


def test_more_workers_than_there_can_be_gpus_is_refused(cluster):
    for arguments in [([ONE_GPU], [], False), ([HEAD], [ONE_GPU], True)]:
        cluster(*arguments)
        with pytest.raises(RayganError, match="there can be 1"):
            Demand.of("gpu", WorkerRange(2, 2), None)
    cluster([ONE_GPU])
    assert Demand.of("gpu", WorkerRange(2, 2), None).counts == [2]
