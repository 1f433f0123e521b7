"""Every private part of Ray that raygan uses, each with its reason and the test that fails if it changes.

Ray is imported inside the functions, because it reads its settings from the environment at import.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import psutil
import yaml

from raygan.cluster.waiting import wait_while

HEAD_RESOURCE = "node:__internal_head__"  # Only the head has it.


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def loopback_addresses() -> contextlib.AbstractContextManager[None]:
    """Keeps Ray on loopback even if it was imported before the environment said so.

    Tested by test_a_ray_that_was_imported_early_stays_on_loopback_and_outside_our_process_group.
    """
    from ray._private import ray_constants

    return _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False)


def own_process_groups() -> contextlib.AbstractContextManager[None]:
    """A signal to our process group then leaves Ray's processes time to save. They still end with us.

    Tested by the same test.
    """
    from ray._private import services

    return _replaced(services, "ConsolePopen", functools.partial(services.ConsolePopen, process_group=0))


def confine_replica() -> None:
    """Keeps a Serve replica on loopback if the rest of its Ray is. Call it from a deployment's constructor.

    Just after that, Ray opens a gRPC port for each replica on every interface, and has no setting for it.
    Tested in tests/test_serving.py.
    """
    import ray
    from ray.serve._private import replica

    if ray.is_initialized() and (address := ray.util.get_node_ip_address()) == "127.0.0.1":
        add_port = replica.add_port_to_grpc_server  # type: ignore[attr-defined]
        replica.add_port_to_grpc_server = lambda server, _: add_port(server, f"{address}:0")  # type: ignore[attr-defined]


def drain_proxies(seconds: float) -> None:
    """Closes Serve's HTTP port, and waits at most so long until every reply in flight has been sent.

    `serve.shutdown` kills the proxies first, and `serve.delete` strands the requests that are queued.
    Tested in tests/test_serving.py.
    """
    import ray
    from ray.serve.context import _get_global_client

    def stop(proxy: Any) -> None:
        _, uvicorn_server = proxy._start_http_server_task.result()
        uvicorn_server.should_exit = True

    def has_stopped(proxy: Any) -> bool:
        return bool(proxy._running_http_server_task.done())

    def is_running(proxy: Any) -> bool:
        return not ray.get(proxy.__ray_call__.remote(has_stopped))

    client: Any = _get_global_client()
    deadline = time.monotonic() + seconds
    for proxy in ray.get(client._controller.get_proxies.remote()).values():
        ray.get(proxy.__ray_call__.remote(stop))
        wait_while(functools.partial(is_running, proxy), deadline, 0.1)


def autoscaler_config(gcs_address: str) -> dict[str, Any]:
    """The file that this machine's autoscaler was started with, or nothing. Call it on the head.

    Ray does not publish its node types, and `~/ray_bootstrap_config.yaml` may be an earlier cluster's.
    Tested in tests/test_autoscaling.py.
    """
    port = gcs_address.rpartition(":")[2]
    for process in psutil.process_iter(["cmdline", "cwd"]):
        options = dict(word.partition("=")[::2] for word in process.info["cmdline"] or ())
        if options.get("--gcs-address", "").endswith(f":{port}") and "--autoscaling-config" in options:
            file = Path(process.info["cwd"]) / Path(options["--autoscaling-config"]).expanduser()
            return yaml.safe_load(file.read_bytes())
    return {}


def is_started_by_this_program() -> bool:
    """Whether `ray.init()` started the Ray in use, in this process or in the driver of this task.

    Ray's public calls do not tell it from a cluster's head. Tested in tests/test_python.py.
    """
    import ray
    from ray._private import state, worker

    if worker.global_worker.mode != ray.WORKER_MODE:
        return bool(worker._global_node and worker._global_node.is_head())
    here = ray.get_runtime_context().get_job_id(), ray.util.get_node_ip_address()
    drivers = [job["DriverPid"] for job in state.jobs() if (job["JobID"], job["DriverIPAddress"]) == here]
    return any(
        process.name() == "raylet" and process.ppid() in drivers for process in psutil.Process().parents()
    )


def held_cpus() -> float:
    """Those of the task or actor that calls. The public call fails in a driver. Tested there too."""
    import ray

    context = ray.get_runtime_context()
    return context.get_assigned_resources().get("CPU", 0) if context.worker.mode == ray.WORKER_MODE else 0


def free_resources() -> list[dict[str, float]]:
    """For each node. The public call gives only their sum, which does not say how many workers fit.

    Tested by test_a_run_takes_in_freed_and_new_nodes_and_outlasts_a_death.
    """
    from ray._private.state import available_resources_per_node

    return list(available_resources_per_node().values())


def is_worker_death(failure: BaseException) -> bool:
    """Tested by test_a_run_outlasts_kills_and_saves_before_a_stop."""
    from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError

    return isinstance(failure, WorkerHealthCheckFailedError)


def elastic_trainer(
    room: Callable[[int], int],
    on_more_room: Callable[[], object],
    on_failed_start: Callable[[Exception], object],
) -> type:
    """`TorchTrainer`, with three changes to its elastic scaling policy. The hooks run in its controller.

    - `room(workers held)` says how many fit. Ray's own count includes resources that Serve or other
      actors hold, and so waits for ever.
    - `on_more_room` is to make the workers save and restart. Ray would kill them unsaved.
    - `on_failed_start` may raise to end the run. Ray would start workers that cannot start for ever.

    Tested in tests/test_nodes.py and tests/test_internals.py.
    """
    from ray.train.torch import TorchTrainer
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError
    from ray.train.v2._internal.execution.controller.state import ReschedulingState
    from ray.train.v2._internal.execution.scaling_policy import (
        ElasticScalingPolicy,
        NoopDecision,
        ResizeDecision,
    )

    class Policy(ElasticScalingPolicy):
        held = 0

        def _count_possible_workers(self, _: Any) -> int:
            return room(self.held)

        def before_controller_execute_resize_decision(self, resize_decision: Any) -> None:
            self.held = resize_decision.num_workers

        def make_decision_for_running_worker_group(self, *arguments: Any, **named: Any) -> Any:
            decision = super().make_decision_for_running_worker_group(*arguments, **named)
            if isinstance(decision, ResizeDecision) and decision.num_workers > self.held:
                on_more_room()
            return NoopDecision()

        def after_controller_state_update(self, previous_state: Any, current_state: Any) -> None:
            if isinstance(current_state, ReschedulingState) and current_state is not previous_state:
                self.held, cause = 0, getattr(current_state.training_failed_error, "controller_failure", None)
                if cause and not isinstance(cause, WorkerGroupStartupTimeoutError):
                    on_failed_start(cause)

    class Trainer(TorchTrainer):
        def _initialize_and_run_controller(self, **named: Any) -> Any:
            policy = Policy(self.scaling_config)  # type: ignore[arg-type]
            return super()._initialize_and_run_controller(**named | {"scaling_policy": policy})  # type: ignore[misc]

    return Trainer
