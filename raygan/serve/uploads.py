"""Reading the photo and mask of a request, from a multipart form or from data URLs in JSON."""

import asyncio
import base64
import math
from typing import Annotated, Any

from fastapi import Request
from pydantic import BaseModel, Field
from starlette.datastructures import FormData, UploadFile

from raygan.data import photos
from raygan.errors import RayganError
from raygan.serve.errors import ApiError
from raygan.serve.fields import Fields
from raygan.serve.jobs import Output, Size, Upload

MAX_EDITED_PIXELS = photos.MAX_PIXELS  # In all of a request's edits together.


class _Reference(BaseModel):
    image_url: str = ""

    def content(self, field: str) -> bytes:
        """The server never fetches a URL: a caller could aim it at the server's own network."""
        header, _, encoded = self.image_url.partition(",")
        if not (header.startswith("data:") and header.endswith(";base64")):
            raise ApiError(400, f"{field}: image_url must be a data URL, as data:image/png;base64,...", field)
        try:
            return base64.b64decode(encoded)
        except ValueError as error:
            raise ApiError(400, f"{field}: the data URL is not valid base64.", field) from error


class _JsonEdit(Fields):
    images: Annotated[list[_Reference], Field(min_length=1, max_length=1)]
    mask: _Reference | None = None


async def read_edit(request: Request) -> tuple[Fields, Upload]:
    if request.headers.get("content-type", "").lower().startswith("application/json"):
        return await asyncio.to_thread(_from_json, await request.body())
    values, upload = await read_form(request)
    given = {name: value for name, value in values.items() if value != "" or name == "prompt"}
    return Fields.model_validate(given), upload


def _from_json(body: bytes) -> tuple[Fields, Upload]:
    edit = _JsonEdit.model_validate_json(body)
    return edit, Upload(edit.images[0].content("images"), edit.mask.content("mask") if edit.mask else None)


async def read_form(request: Request) -> tuple[dict[str, Any], Upload]:
    async with request.form(max_files=4, max_fields=32) as form:
        photo, mask = _only_upload(form), _mask_upload(form)
        return dict(form), Upload(await photo.read(), await mask.read() if mask else None)


def _only_upload(form: FormData) -> UploadFile:
    match [*form.getlist("image"), *form.getlist("image[]")]:
        case [UploadFile() as upload]:
            return upload
    raise ApiError(400, "image: send exactly one file, as multipart/form-data.", "image")


def _mask_upload(form: FormData) -> UploadFile | None:
    match form.getlist("mask"):
        case []:
            return None
        case [UploadFile() as upload]:
            return upload
    raise ApiError(400, "mask: send one file, or none.", "mask")


def output_and_pixels(fields: Fields, upload: Upload) -> tuple[Output, int]:
    """From the headers alone: an edit's output, and the pixels that count against the editor's budget."""
    size = header_size(upload.photo)
    output = fields.output(size)
    pixels = max(math.prod(size), math.prod(output.size or size)) * (fields.n or 1)
    if pixels > MAX_EDITED_PIXELS:
        raise ApiError(
            400, f"n: the edits together would be over the limit of {MAX_EDITED_PIXELS:,} pixels.", "n"
        )
    photos.check_writable(output.size or size, output.image_format)
    if upload.mask is not None:  # A mask of the wrong size is decoded before it is refused.
        pixels = max(pixels, math.prod(header_size(upload.mask, "mask", "mask")))
    return output, pixels


def header_size(content: bytes, noun: str = "photo", field: str = "image") -> Size:
    try:
        return photos.upright_size(content)
    except RayganError as error:
        raise ApiError(400, f"The {noun} is {error}.", field) from error
