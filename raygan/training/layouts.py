"""Finding the training photos' layouts once, and keeping them in the run."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import torch.distributed as dist
from safetensors.torch import load, save
from torch import Tensor
from upath import UPath

from raygan.data.crops import Crop, Decoded
from raygan.data.layouts import DTYPE, KEY, SHARD_PHOTOS, LayoutTable, shard_name
from raygan.data.pixels import to_images
from raygan.data.streaming import READ_AHEAD_PHOTOS, FolderReader
from raygan.data.subsets import Subset
from raygan.files import read_whole, write_atomically
from raygan.inference.model_folder import snapshot
from raygan.networks.layout_finder import IMAGE_SIZE, DinoPatches, LayoutFinder
from raygan.networks.layout_prior import LayoutStatistics
from raygan.networks.pretrained import load_pretrained
from raygan.recipes.declared import reads_layouts
from raygan.settings import Settings
from raygan.training.run import Run
from raygan.training.runtime import Runtime

FINDER_PHOTOS = 256  # The finder is fitted to this many,
STATISTICS_SHARDS = 16  # and the statistics to the layouts in this many shards.
_MESSAGES = 4


class PatchReader:
    """DINOv2 on the central crops of training photos."""

    def __init__(self, settings: Settings, runtime: Runtime) -> None:
        self._zoom, self._device = settings.data.resize_before_crop, runtime.device
        self.batch_size = 8 if runtime.device.type == "cpu" else 64
        self._network = DinoPatches()
        load_pretrained(self._network, settings.pretrained)
        self._dtype = torch.bfloat16 if runtime.bfloat16 else torch.float32
        self._network.to(runtime.device, self._dtype)

    def patches(self, images: Tensor) -> Tensor:
        return self._network(images.to(self._device, self._dtype)).cpu()

    def read(self, training: Subset, members: Sequence[int]) -> Iterator[tuple[Tensor, Tensor]]:
        """Batches of images, each with its patches' features."""
        for start in range(0, len(members), self.batch_size):
            rows = training.rows[members[start : start + self.batch_size + READ_AHEAD_PHOTOS]].tolist()
            training.split.expect(rows)
            files = (training.split.read(row, ["image"])["image"] for row in rows[: self.batch_size])
            crops = [Crop(Decoded.of(file, IMAGE_SIZE, self._zoom)).photo for file in files]
            images = to_images(torch.from_numpy(np.array(crops)))
            yield images, self.patches(images)


def awaits_layouts(run: Run, phases: Sequence[str]) -> bool:
    """Whether one of these phases needs layouts that are not all found yet."""
    return any(reads_layouts(run.settings, phase) for phase in phases) and not _statistics_file(run).exists()


def layout_table(
    run: Run,
    training: Subset,
    statistics: LayoutStatistics,
    runtime: Runtime,
    hosts: dist.ProcessGroup | None,
    say: Callable[[str], object],
) -> LayoutTable:
    """Every worker must call it. It also fills in `statistics`. What an earlier command found is kept."""
    is_found = [_statistics_file(run).exists()]
    dist.broadcast_object_list(is_found, 0, hosts)
    if not is_found[0]:
        count = math.ceil(len(training) / SHARD_PHOTOS)
        shards = [run.layouts_folder / shard_name(number) for number in range(count)]
        _find(run, training, statistics.cpu(), shards, PatchReader(run.settings, runtime), hosts, say)
    content = read_whole(_statistics_file(run))
    statistics.load_state_dict(weights := load(content))
    version = hashlib.sha256(content).hexdigest()
    return LayoutTable(FolderReader(run.layouts_folder, version), weights["facing"])


def fit_finder(
    run: Run,
    training: Subset,
    finder: LayoutFinder,
    reader: Callable[[], PatchReader],
    hosts: dist.ProcessGroup | None,
) -> None:
    """Every worker must call it. Only the first fits it, and only once in a run."""
    file = run.layouts_folder / "finder.safetensors"
    if dist.get_rank() == 0 and not file.exists():
        members = _spread(len(training), FINDER_PHOTOS)
        finder.cpu().fit(torch.cat([patches for _, patches in reader().read(training, members)]))
        write_atomically(file, save(snapshot(finder.state_dict())))
    dist.barrier(hosts)
    finder.load_state_dict(load(read_whole(file)))


def _find(
    run: Run,
    training: Subset,
    statistics: LayoutStatistics,
    shards: list[UPath],
    reader: PatchReader,
    hosts: dist.ProcessGroup | None,
    say: Callable[[str], object],
) -> None:
    """Each worker takes its share of the shards. The statistics are written last, and mark the end."""
    rank, finder = dist.get_rank(), statistics.finder
    if rank == 0:
        say(f"Finding the layouts of {len(training):,} photos.")
    fit_finder(run, training, finder, lambda: reader, hosts)

    own = range(rank, len(shards), dist.get_world_size())
    for done, number in enumerate(own, start=1):
        if not shards[number].exists():
            members = list(range(len(training))[number * SHARD_PHOTOS :][:SHARD_PHOTOS])
            layouts = torch.cat([finder(*batch) for batch in reader.read(training, members)])
            write_atomically(shards[number], save({KEY: layouts.to(DTYPE).contiguous()}))
        if rank == 0 and done < len(own) and done % math.ceil(len(own) / _MESSAGES) == 0:
            say(f"Found {done / len(own):.0%} of the layouts.")
    dist.barrier(hosts)

    if rank == 0:
        sample = [load(read_whole(shards[each]))[KEY] for each in _spread(len(shards), STATISTICS_SHARDS)]
        statistics.fit(torch.cat(sample).float())
        write_atomically(_statistics_file(run), save(snapshot(statistics.state_dict())))
    dist.barrier(hosts)


def _statistics_file(run: Run) -> UPath:
    return run.layouts_folder / "statistics.safetensors"


def _spread(total: int, most: int) -> list[int]:
    return np.linspace(0, total - 1, min(total, most), dtype=int).tolist()
