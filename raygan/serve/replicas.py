"""The generator and editor replicas, which keep a model loaded and batch across requests."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from ray import serve

from raygan.cluster.ray_internals import confine_replica
from raygan.data import photos
from raygan.errors import RayganError
from raygan.inference.editing import NO_SUBJECT, Canvas, read_openai_mask, with_profile_of
from raygan.inference.model import Model
from raygan.inference.requests import PictureRequest
from raygan.serve.jobs import BadUpload, EditJob, Output, Preview
from raygan.serve.memory import PixelBudget

MAX_REQUESTS_IN_A_BATCH = 8
PREVIEW_SIDE = 1600
_PREVIEW_QUALITY = 90
_PHOTO_THREADS = 2
_LOSSY_FORMATS = ("JPEG", "MPO", "HEIF", "AVIF", "WEBP")
Drawn = list[NDArray[np.uint8]]


class Replica:
    def __init__(self, folder: str, *, with_photo: bool) -> None:
        confine_replica()
        self._model = model = Model.load(folder)
        # Torch keeps a pool of threads and a cache of plans for each thread that calls it.
        self._drawing, self._photo_work = ThreadPoolExecutor(1), ThreadPoolExecutor(_PHOTO_THREADS)
        self._finder, request = self._find if model.finder else None, PictureRequest([1], 0)
        if with_photo:
            blank, mask = Image.new("RGB", (1, 1)), np.ones((1, 1), np.uint8)
            try:
                request = Canvas(blank, model.edit_size, mask=mask, finder=self._finder).fill(request)
            except RayganError:  # DINOv2 cannot be had. Drawing still works, and each edit says why it fails.
                return
        # Warm up each batch size. Serve reports the replica healthy only after this.
        for power in range(min(model.batch_size, 4 * MAX_REQUESTS_IN_A_BATCH).bit_length()):
            self._drawing.submit(self._draw_together, [[request] * 2**power]).result()

    def _find(self, square: NDArray[np.uint8]) -> NDArray[np.float32]:
        assert self._model.finder is not None
        return self._drawing.submit(self._model.finder, square).result()

    def _draw_together(self, calls: list[list[PictureRequest]]) -> list[Drawn]:
        pixels = self._model.draw(request for requests in calls for request in requests)
        return [[next(pixels) for _ in requests] for requests in calls]

    def _draw_each(self, calls: list[list[PictureRequest]]) -> list[Drawn | Exception]:
        try:
            return [*self._draw_together(calls)]
        except Exception as error:  # Retry one by one, so that only the request that caused it fails.
            return [error] if len(calls) == 1 else [self._draw_each([requests])[0] for requests in calls]

    # No request waits for a batch to fill. A batch is whatever arrived during the previous one.
    @serve.batch(max_batch_size=MAX_REQUESTS_IN_A_BATCH, batch_wait_timeout_s=0)
    async def _draw_batch(self, calls: list[list[PictureRequest]]) -> list[Drawn | Exception]:
        return await asyncio.wrap_future(self._drawing.submit(self._draw_each, calls))

    async def _draw(self, requests: list[PictureRequest]) -> Drawn:
        drawn = await self._draw_batch(requests)
        if isinstance(drawn, Exception):
            raise RuntimeError(str(drawn)) from drawn  # Not the caller's mistake, whatever its type.
        return drawn

    async def _in_thread[Result](self, work: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._photo_work.submit(work))


class GeneratorReplica(Replica):
    def __init__(self, folder: str) -> None:
        super().__init__(folder, with_photo=False)

    async def __call__(self, requests: list[PictureRequest], output: Output) -> list[bytes]:
        drawn = await self._draw(requests)
        return await self._in_thread(lambda: [output.encode(Image.fromarray(pixels)) for pixels in drawn])


class EditorReplica(Replica):
    def __init__(self, folder: str) -> None:
        super().__init__(folder, with_photo=True)
        self._budget = PixelBudget()

    async def __call__(self, pixels: int, job: EditJob | bytes) -> list[bytes] | Preview | BadUpload:
        """A photo alone asks for its preview."""
        if isinstance(job, bytes):
            return await self._budget.run(pixels, lambda: self._in_thread(lambda: _preview(job)))
        return await self._budget.run(pixels, lambda: self._edit(job))

    async def _edit(self, job: EditJob) -> list[bytes] | BadUpload:
        canvas = await self._in_thread(lambda: self._decode(job))
        if isinstance(canvas, BadUpload):
            return canvas
        if canvas.lacks_subject:
            return BadUpload("image", NO_SUBJECT)
        drawn = await self._draw([canvas.fill(request) for request in job.requests])
        return await self._in_thread(lambda: [job.output.encode(canvas.with_edit(each)) for each in drawn])

    def _decode(self, job: EditJob) -> Canvas | BadUpload:
        try:
            photo = photos.upright(photos.open_photo(job.upload.photo))
        except RayganError as error:
            return _bad_photo(error)
        try:
            mask = None if job.upload.mask is None else photos.open_photo(job.upload.mask)
        except RayganError as error:
            return BadUpload("mask", f"The mask is {error}.")
        try:
            allowed = None if mask is None else read_openai_mask(mask)
            if allowed is not None and job.resize_mask:
                allowed = np.asarray(Image.fromarray(allowed).resize(photo.size, Image.Resampling.BILINEAR))
            return Canvas(photo, self._model.edit_size, job.strength, allowed, self._finder)
        except RayganError as error:
            return BadUpload("image" if mask is None else "mask", str(error))


def _preview(content: bytes) -> Preview | BadUpload:
    """The photo as the editor sees it. Browsers cannot show some formats, and ignore some rotations."""
    try:
        stored = photos.open_photo(content)
    except RayganError as error:
        return _bad_photo(error)
    small = photos.upright(stored)
    small.thumbnail((PREVIEW_SIDE, PREVIEW_SIDE))
    own_format = "PNG"
    if stored.format in _LOSSY_FORMATS:
        own_format = "WEBP" if stored.format == "WEBP" or small.mode == "RGBA" else "JPEG"
    return Preview(
        photos.encode_as(with_profile_of(stored, small), "WEBP", quality=_PREVIEW_QUALITY), own_format
    )


def _bad_photo(error: RayganError) -> BadUpload:
    return BadUpload("image", f"The photo is {error}.")
