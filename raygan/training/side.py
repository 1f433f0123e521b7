"""One side of the game, the learner or the discriminators, with its optimiser in a DeepSpeed engine."""

import logging
import os
from collections.abc import Callable, Mapping

import deepspeed
import torch
import torch.distributed as dist
from torch import Tensor, nn

from raygan.settings import Schedule
from raygan.training.environment import LOOPBACK

# On a CPU, DeepSpeed would spend minutes compiling an optional shared-memory op, and need a compiler.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
deepspeed.utils.logger.setLevel(logging.ERROR)


def work_alone(device: torch.device) -> None:
    """Make this process a group of one worker, for training outside Ray."""
    if not dist.is_initialized():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", LOOPBACK)
        os.environ.setdefault("LOCAL_RANK", str(device.index or 0))
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)


class Side:
    """Call the networks themselves, never the engine: a frozen side cannot be called through it."""

    def __init__(
        self, networks: nn.Module, schedule: Schedule, learning_rate: float, accumulation: int
    ) -> None:
        self.networks = networks
        self._learning_rate = learning_rate
        self._weights = {name: weight for name, weight in networks.named_parameters() if weight.requires_grad}
        # DeepSpeed's own "Adam" has weight decay, and it clips gradients unless told not to.
        self._adam = torch.optim.Adam(self._weights.values(), learning_rate, schedule.betas, fused=True)
        config = {
            "train_micro_batch_size_per_gpu": schedule.batch_size,
            "gradient_accumulation_steps": accumulation,
            "gradient_clipping": 0,
            "timers": {"throughput": {"enabled": False}},  # They wait for the device.
        }
        # The first broadcast of the weights refuses any other layout.
        networks.to(memory_format=torch.contiguous_format)
        self._engine = deepspeed.initialize(model=networks, optimizer=self._adam, config=config)[0]
        self._engine.enable_backward_allreduce = dist.get_world_size() > 1

    def learn(self, loss: Tensor, adjust_gradients: Callable[[], None] = lambda: None) -> None:
        """Add a micro-batch's gradients. After the step's last, average over workers and apply them."""
        self._engine.backward(loss)
        if self._engine.is_gradient_accumulation_boundary():
            adjust_gradients()
        self._engine.step()

    def set_trainable(self, trainable: bool) -> None:
        for weight in self._weights.values():
            weight.requires_grad_(trainable)

    def scale_learning_rate(self, factor: float) -> None:
        self._adam.param_groups[0]["lr"] = self._learning_rate * factor

    def optimizer_state(self) -> dict[str, Tensor]:
        """Under the weights' names, so that it does not depend on their order or on the workers."""
        return {
            f"{name}/{key}": value
            for name, weight in self._weights.items()
            for key, value in self._adam.state[weight].items()
        }

    def load_optimizer_state(self, state: Mapping[str, Tensor]) -> None:
        for name, weight in self._weights.items():
            # Fused Adam walks memory in order, so each moment must have its weight's layout.
            self._adam.state[weight] = {
                "step": state[f"{name}/step"].to(weight.device, copy=True),
                **{
                    key: torch.empty_like(weight).copy_(state[f"{name}/{key}"])
                    for key in ("exp_avg", "exp_avg_sq")
                },
            }
