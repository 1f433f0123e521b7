"""Every private part of DeepSpeed that raygan uses, each with the test that fails if it changes."""

import sys
from typing import Any


def import_deepspeed() -> Any:
    """Without two things that raygan never uses.

    Its autotuner imports MLflow if it can, which takes seconds and turns on MLflow's telemetry. And on a CPU,
    it would spend minutes compiling an optional op, and need a compiler.

    Tested by test_deepspeed_imports_no_mlflow and test_deepspeed_builds_no_shared_memory_op.
    """
    modules: dict[str, Any] = sys.modules
    is_hidden = modules.setdefault("mlflow", None) is None  # An entry of None makes its import fail.
    try:
        import deepspeed
    finally:
        if is_hidden:
            del modules["mlflow"]
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    return deepspeed


def link_optimizer_state(engine: Any) -> None:
    """Lets a ZeRO engine's Adam state be set by weight. DeepSpeed allows that only after a first step.

    Tested by test_each_stage_takes_stage_0s_step_and_resumes_on_any_other.
    """
    engine.optimizer._lazy_init_hp_params_optimizer_state()
