"""Runs a model that `raygan export` wrote, on ONNX Runtime and without torch."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raygan.data.tokenizers import SynonymTokenizer, WordTokenizer
from raygan.errors import RayganError, UnchangedWarning, UnknownWordWarning
from raygan.inference.exported.noise import SeededNormal
from raygan.inference.model_base import ModelBase
from raygan.inference.requests import PictureRequest, RequestBuilder, batch_of, words_to_suggest
from raygan.inference.truncation import truncate

__all__ = ["OnnxModel", "RayganError", "UnchangedWarning", "UnknownWordWarning", "load"]

MANIFEST, VOCABULARY = "export.json", "vocabulary.json"
GENERATOR, EDITOR, FINDER = "generator.onnx", "editor.onnx", "finder.onnx"
VERSION = 1
_CPU = "CPUExecutionProvider"

# ONNX Runtime reads this as it is imported. Without it, it sends usage data to Microsoft.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


class OnnxModel(ModelBase):
    """Generates and edits as the model of `raygan.load` does, with the same picture for a seed."""

    def __init__(self, folder: Path, providers: Sequence[Any], options: Any) -> None:
        import onnxruntime

        manifest = _read_json(folder / MANIFEST)
        if manifest["format_version"] > VERSION:
            raise RayganError(f"{folder} is from a newer raygan. Load it with the raygan_onnx inside it.")
        words = _read_json(folder / VOCABULARY)
        vocabulary, synonyms = words["vocabulary"], words["synonyms"]
        self._noise_sizes = manifest["noise"]
        self._sessions = {
            name: onnxruntime.InferenceSession(_existing(folder / name), options, providers)
            for name in manifest["graphs"]
        }
        builder = RequestBuilder(
            manifest["recipe"],
            SynonymTokenizer(vocabulary, synonyms) if synonyms else WordTokenizer(vocabulary),
            manifest["image_size"],
            can_generate=GENERATOR in self._sessions,
            can_edit=EDITOR in self._sessions,
            takes_box=manifest["takes_box"],
            words=words_to_suggest(vocabulary, synonyms),
            recolours=manifest["recolours"],
        )
        finder = self._find if FINDER in self._sessions else None
        super().__init__(builder, manifest["edit_size"], finder, is_on_cpu=providers[0] == _CPU)

    def _find(self, square: NDArray[np.uint8]) -> NDArray[np.float32]:
        return self._sessions[FINDER].run(None, {"photos": square[None]})[0][0]

    def inputs(self, requests: Sequence[PictureRequest]) -> dict[str, NDArray[Any]]:
        """What the graph for these requests reads, by name."""
        z, epsilon = (np.stack(parts) for parts in zip(*map(self._noise, requests), strict=True))
        arrays = batch_of(requests) | {"z": z, "epsilon": epsilon}
        return {each.name: arrays[each.name] for each in self._session(requests).get_inputs()}

    def _draw_batch(self, requests: tuple[PictureRequest, ...]) -> NDArray[np.uint8]:
        return self._session(requests).run(None, self.inputs(requests))[0]

    def _session(self, requests: Sequence[PictureRequest]) -> Any:
        return self._sessions[GENERATOR if requests[0].photo is None else EDITOR]

    def _noise(self, request: PictureRequest) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        normal, sizes = SeededNormal(request.seed), self._noise_sizes
        return truncate(normal(sizes["z"]), request.truncation), normal(sizes["epsilon"])


def load(
    folder: str | os.PathLike[str], providers: Sequence[Any] = (_CPU,), session_options: Any = None
) -> OnnxModel:
    """`providers` and `session_options` are ONNX Runtime's."""
    return OnnxModel(Path(folder).expanduser(), providers, session_options)


def _read_json(file: Path) -> dict[str, Any]:
    return json.loads(_existing(file).read_bytes())


def _existing(file: Path) -> Path:
    if not file.is_file():
        raise RayganError(
            f"{file.parent} has no {file.name}. Give the whole folder that raygan export wrote."
        )
    return file
