"""What a run writes for people to read: metrics.jsonl, TensorBoard events and sample sheets."""

import json
import time

import numpy as np
from PIL import Image
from torch.utils.tensorboard import SummaryWriter

from raygan.data.photos import encode
from raygan.evaluation.validation import Validation
from raygan.files import write_atomically
from raygan.training.progress import Progress
from raygan.training.run import Run


class Journal:
    def __init__(self, run: Run, phase: str, steps_done: int) -> None:
        """Forgets all that was recorded after `steps_done`, since those steps will be taken again."""
        self._run, self._phase = run, phase
        earlier = run.settings.phases[: run.settings.phases.index(phase)]
        kept = [
            line
            for line in run.metrics()
            if line["phase"] in earlier or (line["phase"] == phase and line["step"] <= steps_done)
        ]
        write_atomically(run.metrics_file, "".join(json.dumps(line) + "\n" for line in kept).encode())
        self._started = time.perf_counter() - (kept[-1]["seconds"] if kept else 0)
        self._board = SummaryWriter(str(run.folder / "tensorboard" / phase), purge_step=steps_done + 1)

    def record(self, progress: Progress, losses: dict[str, float], validation: Validation | None) -> None:
        values = {
            "images_per_second": round(progress.images_per_second, 2),
            "data_wait": round(progress.data_wait, 4),
            **{f"loss/{name}": value for name, value in losses.items()},
            **{
                f"validation/{name}": value
                for name, value in (validation._asdict() if validation else {}).items()
            },
        }
        line = {
            "phase": self._phase,
            "step": progress.step,
            "images": progress.step * self._run.settings.images_per_step(self._phase),
            "seconds": round(time.perf_counter() - self._started, 2),
        }
        with self._run.metrics_file.open("a") as file:
            file.write(json.dumps(line | values) + "\n")
        for name, value in values.items():
            self._board.add_scalar(name, value, progress.step)

    def show(self, step: int, sheet: Image.Image) -> None:
        file = self._run.folder / "samples" / self._phase / f"step-{step:07d}.jpg"
        write_atomically(file, encode(sheet, lossless=False))
        self._board.add_image("samples", np.asarray(sheet), step, dataformats="HWC")
        self._board.flush()

    def close(self) -> None:
        self._board.close()
