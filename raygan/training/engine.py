"""Networks and their optimiser in a DeepSpeed engine. The discriminators have one, and the rest another."""

import contextlib
import itertools
import logging
import os
from collections.abc import Iterator, Mapping
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from raygan.environment import LOOPBACK
from raygan.settings import Schedule
from raygan.training.deepspeed_internals import import_deepspeed, link_optimizer_state
from raygan.training.muon import Muon, hidden_matrices
from raygan.training.runtime import Runtime

_MOMENTS = ("exp_avg", "exp_avg_sq")
_BUCKET_VALUES = 2**24  # DeepSpeed's own buckets take 2 GB each, more than ZeRO could save here.

deepspeed = import_deepspeed()
deepspeed.utils.logger.setLevel(logging.ERROR)


def work_alone(device: torch.device) -> None:
    """Make this process a group of one worker, for training outside Ray."""
    if not dist.is_initialized():
        os.environ.setdefault("GLOO_SOCKET_IFNAME", LOOPBACK)
        os.environ.setdefault("LOCAL_RANK", str(device.index or 0))
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, store=dist.HashStore(), rank=0, world_size=1)


class Engine:
    """Call the networks themselves: DeepSpeed's `forward` fails while their weights are frozen."""

    def __init__(
        self,
        networks: nn.Module,
        schedule: Schedule,
        learning_rate: float,
        accumulation: int,
        runtime: Runtime,
        muon_rate: float = 0,
    ) -> None:
        """With a `muon_rate`, Muon steps the hidden matrices. It needs them whole, so ZeRO must be off."""
        self.networks = networks
        self._learning_rate, self._is_sharded = learning_rate, runtime.zero_stage > 0
        self._trained = {name: weight for name, weight in networks.named_parameters() if weight.requires_grad}
        matrices = hidden_matrices(networks) if muon_rate else set()
        self._weights = {name: weight for name, weight in self._trained.items() if weight not in matrices}
        # A tensor, so that a CUDA graph reads its present value. Fused Adam wants float32 on a GPU.
        precision = torch.float32 if runtime.device.type == "cuda" else torch.float64
        self._rate = torch.tensor(learning_rate, dtype=precision, device=runtime.device)
        # DeepSpeed's own "Adam" has weight decay, and it clips gradients unless told not to.
        self._adam = torch.optim.Adam(self._weights.values(), self._rate, schedule.betas, fused=True)
        config: dict[str, Any] = {
            "train_micro_batch_size_per_gpu": schedule.batch_size,
            "gradient_accumulation_steps": accumulation,
            "gradient_clipping": 0,
            "timers": {"throughput": {"enabled": False}},  # They wait for the device.
        }
        if runtime.bfloat16_exchange and dist.get_world_size() > 1:
            config["communication_data_type"] = "bf16"
        if self._is_sharded:
            config["zero_optimization"] = {
                "stage": runtime.zero_stage,
                "compute_grad_norm": False,  # It waits for the device, and skips steps that diverge.
                "reduce_bucket_size": _BUCKET_VALUES,
            }
        # DeepSpeed's initial broadcast needs contiguous weights, and ZeRO needs them throughout.
        networks.to(memory_format=torch.contiguous_format)
        self._engine = deepspeed.initialize(model=networks, optimizer=self._adam, config=config)[0]
        if not self._is_sharded:
            self._engine.enable_backward_allreduce = dist.get_world_size() > 1
            networks.to(memory_format=runtime.memory_format)
        self._muon = Muon(
            {name: weight for name, weight in self._trained.items() if weight in matrices},
            torch.bfloat16 if runtime.bfloat16 else torch.float32,
        )
        # DeepSpeed takes one optimiser, and steps it once the gradients are averaged.
        self._adam.register_step_post_hook(lambda *_: self._muon.step(muon_rate / learning_rate * self._rate))

    def backward_and_step(
        self, loss: Tensor, clipping: tuple[list[nn.Parameter], float] | None = None
    ) -> None:
        """Add a micro-batch's gradients. After the step's last, average over workers and apply them."""
        self._engine.backward(loss)
        if clipping and self._engine.is_gradient_accumulation_boundary():
            weights, most = clipping
            gradients = [deepspeed.utils.safe_get_full_grad(weight) for weight in weights]
            scale = (most / (nn.utils.get_total_norm(gradients) + 1e-6)).clamp(max=1)
            for weight, gradient in zip(weights, gradients, strict=True):
                deepspeed.utils.safe_set_full_grad(weight, gradient * scale)
        self._engine.step()

    def set_trainable(self, trainable: bool) -> None:
        for weight in self._trained.values():
            weight.requires_grad_(trainable)

    def scale_learning_rate(self, factor: float) -> None:
        self._rate.fill_(self._learning_rate * factor)

    @contextlib.contextmanager
    def capturable(self) -> Iterator[None]:
        """Fused Adam works alike either way. It wants the flag in a CUDA graph, and warns of it elsewhere."""
        self._adam.param_groups[0]["capturable"] = True
        yield
        self._adam.param_groups[0]["capturable"] = False

    def optimizer_state(self) -> dict[str, Tensor]:
        """Whole, and under the weights' names, so that it suits any ZeRO stage and any workers.

        Every worker must call it, since under ZeRO each has a share.
        """
        state = {f"{name}/momentum": momentum for name, momentum in self._muon.momenta.items()}
        for name, weight in self._weights.items():
            own = self._adam.state[self._shard if self._is_sharded else weight]
            state[f"{name}/step"] = own["step"]
            for key in _MOMENTS:
                whole = (
                    deepspeed.utils.safe_get_full_optimizer_state(weight, key)
                    if self._is_sharded
                    else own[key]
                )
                state[f"{name}/{key}"] = whole
        return state

    def load(self, weights: Mapping[str, Tensor], optimizer_state: Mapping[str, Tensor]) -> None:
        self.networks.load_state_dict(weights)
        for name, momentum in self._muon.momenta.items():
            momentum.copy_(optimizer_state[f"{name}/momentum"])
        stepped = {next(iter(self._weights)): self._shard} if self._is_sharded else self._weights
        for name, values in stepped.items():
            # Fused Adam walks memory in order, so each moment must have its weight's layout.
            self._adam.state[values] = {key: torch.zeros_like(values) for key in _MOMENTS} | {
                "step": optimizer_state[f"{name}/step"].to(values.device, copy=True)
            }
        if self._is_sharded:
            self._engine.optimizer.refresh_fp32_params()
            link_optimizer_state(self._engine)
        for (name, weight), key in itertools.product(self._weights.items(), _MOMENTS):
            if self._is_sharded:
                deepspeed.utils.safe_set_full_optimizer_state(weight, optimizer_state[f"{name}/{key}"], key)
            else:
                self._adam.state[weight][key].copy_(optimizer_state[f"{name}/{key}"])

    @property
    def _shard(self) -> Tensor:
        """Under ZeRO, Adam steps one flat tensor: this worker's share of all the weights."""
        return self._adam.param_groups[0]["params"][0]
