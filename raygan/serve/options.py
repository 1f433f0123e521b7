"""The application's arguments, and finding the model and the key that they name."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, ValidationError

from raygan.errors import RayganError
from raygan.files import locate
from raygan.settings import Section

MODEL_VARIABLE, KEY_VARIABLE = "RAYGAN_MODEL", "RAYGAN_API_KEY"
RUNS = Path("runs")


class Options(Section):
    """None means a default that suits the machine. docs/serving.md explains each."""

    model: str | None = None
    editor: str | None = None
    gpus: Annotated[float, Field(ge=0, le=1)] | None = None
    threads: PositiveInt | None = None
    min_replicas: PositiveInt = 1
    max_replicas: PositiveInt | None = None
    queue: PositiveInt = 64
    require_key: bool = False
    key_file: str | None = None
    access_log: Path | None = None

    @classmethod
    def parse(cls, arguments: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise RayganError(
                f"Bad argument {first['loc'][0]}: {first['msg']}. "
                f"The arguments are {', '.join(cls.model_fields)}."
            ) from None

    def chosen_model(self) -> str:
        if named := self.model or os.environ.get(MODEL_VARIABLE) or self.editor:
            return named
        saved = list(RUNS.glob("*/model/model.safetensors"))
        if not saved:
            raise RayganError(
                f"There is no model to serve: no model=, no {MODEL_VARIABLE}, and no run under "
                f"{RUNS.absolute()}.\n"
                "Name the ready one, pretrained:birds, or train one with `raygan demo`."
            )
        return str(max(saved, key=lambda file: file.stat().st_mtime).parents[1])

    def key_digest(self) -> bytes | None:
        """Only the digest travels to the ingress, since Ray shows and stores a deployment's arguments."""
        text = locate(self.key_file).read_text("utf-8-sig") if self.key_file else os.environ.get(KEY_VARIABLE)
        key = (text or "").strip()
        if not key and (self.require_key or self.key_file):
            raise RayganError(
                f"A key is required, and there is none. Set {KEY_VARIABLE}, or put one in key_file=."
            )
        return hashlib.sha256(key.encode()).digest() if key else None
