"""The fields of a request for pictures."""

import secrets
from collections.abc import Callable
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from raygan.inference.editing import MAX_STRENGTH
from raygan.inference.requests import PictureRequest, seed_after
from raygan.inference.truncation import MAX_TRUNCATION
from raygan.seeds import MAX_SEED
from raygan.serve.errors import ApiError
from raygan.serve.jobs import Output, Size

MAX_COUNT = 16
OPENAI_SIZES = ((256, 256), (512, 512), (1024, 1024), (1536, 1024), (1024, 1536), (1792, 1024), (1024, 1792))


class Caption(BaseModel):
    prompt: str


class Fields(Caption):
    """The API's other fields, such as `model` and `quality`, are ignored."""

    n: Annotated[int, Field(ge=1, le=MAX_COUNT)] | None = None
    seed: Annotated[int, Field(ge=0, le=MAX_SEED)] | None = None
    size: str | None = None
    box: tuple[float, float, float, float] | None = None
    truncation: Annotated[float, Field(ge=0, le=MAX_TRUNCATION)] | None = None
    strength: Annotated[float, Field(ge=0, le=MAX_STRENGTH)] = 1
    resize_mask: bool = False
    response_format: Literal["b64_json"] | None = None
    output_format: Literal["png", "jpeg", "webp"] | None = None
    output_compression: Annotated[int, Field(ge=0, le=100)] | None = None
    stream: Literal[False, "false"] | None = None

    def requests(self, first: Callable[[str, int], PictureRequest]) -> list[PictureRequest]:
        request = first(self.prompt, secrets.randbelow(2**31) if self.seed is None else self.seed)
        return [request._replace(seed=seed_after(request.seed, copy)) for copy in range(self.n or 1)]

    def output(self, own_size: Size) -> Output:
        sizes: dict[str, Size | None] = {"auto": None, size_name(own_size): None}
        sizes |= {size_name(size): size for size in OPENAI_SIZES if size != own_size}
        if (name := self.size or "auto") not in sizes:
            raise ApiError(400, f"size: it must be one of {', '.join(sizes)}.", "size")
        return Output(sizes[name], (self.output_format or "png").upper(), self.output_compression)


def size_name(size: Size) -> str:
    return f"{size[0]}x{size[1]}"
