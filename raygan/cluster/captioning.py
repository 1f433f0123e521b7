"""Writing captions for the photos that lack them: here, or with Ray Data on a cluster or several GPUs."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch

from raygan.cluster.connection import connected, has_cluster
from raygan.cluster.distributed_inference import inference_request
from raygan.cluster.observer import Observer
from raygan.cluster.preflight import NodeCheck, preflight
from raygan.data.captioner import Captioner, thumbnail
from raygan.data.cleaning import in_threads
from raygan.data.records import Item, Record
from raygan.data.sources import Hints, read_source
from raygan.data.written_captions import WrittenCaptions, key_of
from raygan.devices import Device, find_gpus, require_gpu
from raygan.environment import worker_environment
from raygan.errors import RayganError

BATCH_PHOTOS = {"cpu": 4, "gpu": 32}
# A source is a stream, so Ray Data gets a window of it at a time. Its workers load the model for each.
WINDOW_PHOTOS = 4096

Photo = tuple[str, bytes]  # Its key, and its thumbnail.
Written = list[tuple[str, str]]  # Keys and captions.


def write_captions(data: str, hints: Hints, device: Device | None, observer: Observer) -> None:
    """Afterwards `read_source` gives them. Each batch is saved at once, so the same call resumes."""
    if not hints.captioner:
        return
    photos = filter(None, in_threads(_to_caption, read_source(data, hints)))
    if (first := next(photos, None)) is None:
        return
    observer.say(f"Writing captions with {hints.captioner}. If stopped, the same command resumes.")
    folder = Path(hints.captioner).expanduser()
    model = str(folder.absolute()) if folder.is_dir() else hints.captioner
    write = _on_ray if has_cluster() or find_gpus().usable > 1 else _here
    with WrittenCaptions(hints.captioner) as written:
        for batch in write(model, itertools.chain([first], photos), device, observer.say):
            written.add(batch)
            observer.photos_captioned(len(batch))


def _to_caption(item: Item) -> Photo | None:
    if not (isinstance(item, Record) and item.captioner and not item.captions):
        return None
    try:
        return key_of(item.image), thumbnail(item.image)
    except RayganError:  # Preparing skips it, and says why.
        return None


def _here(
    model: str, photos: Iterable[Photo], device: Device | None, _: Callable[[str], object]
) -> Iterator[Written]:
    if device == "gpu":
        require_gpu()
    captioner = Captioner(model)
    for batch in itertools.batched(photos, BATCH_PHOTOS["gpu" if find_gpus().usable else "cpu"]):
        keys, thumbnails = zip(*batch, strict=True)
        yield list(zip(keys, captioner(thumbnails), strict=True))
    del captioner
    torch.cuda.empty_cache()  # Training may follow, in other processes.


def _on_ray(
    model: str, photos: Iterable[Photo], device: Device | None, say: Callable[[str], object]
) -> Iterator[Written]:
    with connected():
        import ray.data

        logging.getLogger("ray.data").setLevel(logging.ERROR)
        for window in itertools.batched(photos, WINDOW_PHOTOS):
            request = inference_request(None, device)  # Anew, since nodes may have joined.
            preflight(request, NodeCheck(request.device, [(model, model)] * Path(model).is_dir()), say)
            size, resources = BATCH_PHOTOS[request.device], request.resources()
            count = -(-len(window) // size)
            rows = [{"key": key, "thumbnail": content} for key, content in window]
            batches = ray.data.from_items(rows, override_num_blocks=count)
            batches.context.enable_progress_bars = False
            captioned: Any = batches.map_batches(
                _Worker,
                fn_constructor_args=[model],
                batch_size=None,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(min_size=1, max_size=min(request.most, count)),
                num_cpus=resources.get("CPU", 0),
                num_gpus=resources.get("GPU", 0),
                runtime_env={"env_vars": worker_environment(on_gpu=request.device == "gpu")},
            )
            for batch in captioned.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                columns = batch.to_pydict()
                if "error" in columns:
                    raise RayganError(columns["error"][0])
                yield list(zip(columns["key"], columns["caption"], strict=True))


class _Worker:
    def __init__(self, model: str) -> None:
        self._captioner = functools.cache(lambda: Captioner(model))

    def __call__(self, batch: Any) -> dict[str, list[str]]:
        """An error comes back as its message, since Ray Data would print its traceback."""
        try:
            captions = self._captioner()(batch["thumbnail"].to_pylist())
        except RayganError as error:
            return {"error": [str(error)]}
        return {"key": batch["key"].to_pylist(), "caption": captions}
