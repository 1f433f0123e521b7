"""Builds the Serve deployments. All checks run before any replica starts."""

import copy
import os
from collections.abc import Mapping
from typing import Any

import torch
from ray import serve
from ray.serve.config import BackpressureConfig

from raygan.cluster.allocation import inference_device
from raygan.cluster.capacity import full_capacity
from raygan.cluster.connection import has_cluster, is_elastic, joined_cluster
from raygan.devices import require_gpu
from raygan.environment import worker_environment
from raygan.errors import RayganError
from raygan.files import locate
from raygan.inference.model import Model
from raygan.inference.model_folder import portable
from raygan.serve.bodies import MAX_UNFINISHED
from raygan.serve.errors import RETRY_SECONDS
from raygan.serve.ingress import GRACE_SECONDS, Ingress
from raygan.serve.memory import ALLOCATOR_SETTINGS
from raygan.serve.options import Options
from raygan.serve.replicas import MAX_REQUESTS_IN_A_BATCH, EditorReplica, GeneratorReplica

MAX_THREADS = 8
_COMMON: dict[str, Any] = {
    "backpressure_config": BackpressureConfig(status_code=429, retry_after_s=RETRY_SECONDS),
    "logging_config": {"enable_access_log": False},
    "health_check_period_s": 1,  # A dead replica is replaced once a check has failed.
    "graceful_shutdown_wait_loop_s": 0.2,
    "graceful_shutdown_timeout_s": GRACE_SECONDS,
}


def build(arguments: Mapping[str, Any]) -> serve.Application:
    options = Options.parse(arguments)
    key, location = options.key_digest(), options.chosen_model()
    generating = Model.load(location, "cpu").builder
    editing = Model.load(options.editor, "cpu").builder if options.editor else generating
    if options.editor:
        editing.require_editor()
    # `serve run` builds the application before it connects.
    with joined_cluster():
        replica = _replica_options(options, deployments=generating.can_generate + editing.can_edit)
    generator = editor = None
    if generating.can_generate:
        deployment = serve.deployment(GeneratorReplica, name="Generator").options(
            max_ongoing_requests=2 * MAX_REQUESTS_IN_A_BATCH, **replica
        )
        generator = deployment.bind(portable(location))
    if editing.can_edit:
        actor = copy.deepcopy(replica["ray_actor_options"])
        for name, value in ALLOCATOR_SETTINGS.items():
            actor["runtime_env"]["env_vars"][name] = os.environ.get(name, value)
        # Each edit in progress holds a decoded photo.
        deployment = serve.deployment(EditorReplica, name="Editor").options(
            max_ongoing_requests=MAX_REQUESTS_IN_A_BATCH, **replica | {"ray_actor_options": actor}
        )
        editor = deployment.bind(portable(options.editor or location))
    # Slots for both queues and for unfinished uploads, so that none of them blocks the others.
    room = 2 * options.queue + 3 * MAX_REQUESTS_IN_A_BATCH * replica["autoscaling_config"]["max_replicas"]
    ingress = serve.deployment(Ingress).options(
        max_ongoing_requests=room + MAX_UNFINISHED,
        max_queued_requests=options.queue,
        ray_actor_options={"num_cpus": 0},
        **_COMMON | _logging_options(options),
    )
    names = [locate(model).name for model in (location, options.editor or location)]
    return ingress.bind((names[0], generating, generator), (names[1], editing, editor), key)


def _logging_options(options: Options) -> dict[str, Any]:
    """Serve logs a request's route, status and time. Captions are in the body, which it never sees."""
    if options.access_log is None:
        return {}
    folder = str(options.access_log.expanduser().absolute())
    return {"logging_config": {"enable_access_log": True, "logs_dir": folder, "encoding": "JSON"}}


def _replica_options(options: Options, deployments: int) -> dict[str, Any]:
    """The generator and the editor share a GPU, or the cores, so each reserves half of what it uses."""
    capacity = full_capacity()
    if options.gpus and not is_elastic():
        require_gpu("gpus=0")
    gpu_fraction = options.gpus if options.gpus is not None else 0.5 * (inference_device() == "gpu")
    cores = capacity.for_work_on("cpu").most_cores if has_cluster() else torch.get_num_threads()
    threads = options.threads or max(1, min(cores, 2 if gpu_fraction else MAX_THREADS))
    most = options.max_replicas or max(capacity.gpus if gpu_fraction else cores // threads, 1)
    for kind, each, setting in (("GPU", gpu_fraction, "gpus"), ("CPU", threads / 2, "threads")):
        needed = deployments * options.min_replicas
        if each and capacity.is_limit and (room := capacity.room_for(kind, each)) < needed:
            raise RayganError(
                f"{needed} replicas cannot start: at {each:g} {kind} each, there is room for {room}. "
                f"Lower {setting} or min_replicas."
            )
    environment = worker_environment(on_gpu=gpu_fraction > 0) | {"OMP_NUM_THREADS": str(threads)}
    # Threads that spin while they wait would take the cores from the other deployment and the ingress.
    environment["GOMP_SPINCOUNT"] = os.environ.get("GOMP_SPINCOUNT", "10000")
    return _COMMON | {
        "max_queued_requests": options.queue,
        "ray_actor_options": {
            "num_cpus": threads / 2,
            "num_gpus": gpu_fraction,
            "runtime_env": {"env_vars": environment},
        },
        "autoscaling_config": {
            "min_replicas": options.min_replicas,
            "max_replicas": max(most, options.min_replicas),
            "target_ongoing_requests": MAX_REQUESTS_IN_A_BATCH / 2,
        },
    }
