"""Writing an export's folder, once its graphs are seen to draw what the model draws."""

import importlib.resources
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from raygan.data.colour_words import COLOURS
from raygan.data.tokenizers import SynonymTokenizer, WordTokenizer
from raygan.errors import RayganError
from raygan.files import Format, Location, copy_tree, locate
from raygan.inference.editing import Canvas
from raygan.inference.exported import runtime
from raygan.inference.exported.graphs import finder_to_onnx, to_onnx
from raygan.inference.model import Model
from raygan.inference.model_card import card_of
from raygan.inference.model_folder import README, find_model, new_folder, weights_sha256
from raygan.inference.requests import PictureRequest

EXPORT = Format("export", runtime.MANIFEST, runtime.VERSION)
TOLERANCE = 2  # Levels of 255.
PACKAGE, REQUIREMENTS = (
    "raygan_onnx",
    ("numpy>=2", "onnxruntime>=1.32", "pillow>=11", "rapidfuzz>=3.9", "regex"),
)
# The export's package is raygan's own source, so that the two cannot read a caption or a photo differently.
_MODULES = {"__init__": "inference/exported/runtime", "files": "inference/exported/local_files"} | {
    name: name
    for name in (
        "data/colour_words",
        "data/depth",
        "data/photos",
        "data/tokenizers",
        "errors",
        "inference/captions",
        "inference/editing",
        "inference/enlarging",
        "inference/exported/noise",
        "inference/framing",
        "inference/instructions",
        "inference/model_base",
        "inference/requests",
        "inference/truncation",
        "seeds",
    )
}
_CALLS = {
    runtime.GENERATOR: 'model.generate("YOUR CAPTION", seed=0)[0].save("drawn.png")',
    runtime.EDITOR: 'model.edit("photo.jpg", "YOUR CAPTION", seed=0).save("edited.png")',
}
_USAGE = """
## Running this ONNX export

It needs Python 3.12 or later, and no torch. In this folder, run `pip install -r requirements.txt`, and then:

```python
import raygan_onnx

model = raygan_onnx.load(".")
{calls}
```
"""


def export_onnx(location: Location, out: Location, say: Callable[[str], object] = print) -> int:
    """Returns the largest difference that it saw between the export's pixels and the model's."""
    target, source = new_folder(out), find_model(location)
    model = Model.load(source, "cpu")
    if type(model.tokenizer) not in (WordTokenizer, SynonymTokenizer):
        raise RayganError(
            f"This {model.card.recipe} model cannot be exported: its {type(model.tokenizer).__name__} does "
            "not run without raygan. Only models that read whole words can, such as swift and dm-manigan."
        )
    able = {runtime.GENERATOR: model.can_generate, runtime.EDITOR: model.can_edit}
    graphs = [name for name in able if able[name]]
    manifest = {
        "recipe": model.card.recipe,
        "weights_sha256": weights_sha256(source),
        "image_size": model.image_size,
        "edit_size": model.edit_size,
        "recolours": model.builder.recolours,
        "graphs": graphs + [runtime.FINDER] * bool(model.finder),
        "takes_box": model.builder.takes_box,
        "noise": _noise_sizes(model),
    }
    card = card_of(source, model) + _USAGE.format(calls="\n".join(_CALLS[name] for name in graphs))
    with tempfile.TemporaryDirectory(prefix="raygan-export-") as temporary:
        folder = Path(temporary)
        for name, text in {README: card, **dict(_support_files(model))}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        EXPORT.write(locate(folder), manifest)
        difference = _write_graphs(model, graphs, folder, say)
        new_folder(out)  # Minutes may have passed.
        (folder / EXPORT.filename).unlink()
        copy_tree(locate(folder), target)
    EXPORT.write(target, manifest)  # Last, so that a folder that has it is whole.
    return difference


def _noise_sizes(model: Model) -> dict[str, int]:
    noise = model.system.generator.noise(1, model.device, torch.Generator())
    return {name: values.shape[1] for name, values in noise._asdict().items()}


def _support_files(model: Model) -> Iterator[tuple[str, str]]:
    words = {"vocabulary": model.card.vocabulary, "synonyms": model.card.synonyms}
    yield runtime.VOCABULARY, json.dumps(words, indent=1, ensure_ascii=False)
    yield "requirements.txt", "".join(f"{line}\n" for line in REQUIREMENTS)
    for name, module in _MODULES.items():
        source = importlib.resources.files("raygan").joinpath(f"{module}.py").read_text("utf-8")
        yield f"{PACKAGE}/{name}.py", re.sub(r"(?m)^from raygan\b", f"from {PACKAGE}", source)


def _write_graphs(model: Model, graphs: list[str], folder: Path, say: Callable[[str], object]) -> int:
    requests = [_trial_requests(model, edits=name == runtime.EDITOR) for name in graphs]
    expected = [np.stack(list(model.draw(own))).astype(int) for own in requests]
    refusal = f"This {model.card.recipe} model cannot be exported"
    try:
        for name, own in zip(graphs, requests, strict=True):
            say(f"Converting {name}")
            (folder / name).write_bytes(to_onnx(model.system, own[0]))
        if model.finder:
            say(f"Converting {runtime.FINDER}")
            (folder / runtime.FINDER).write_bytes(finder_to_onnx(model.subject_finder))
        exported = runtime.load(folder)
        exported.batch_size = len(requests[0]) - 1  # So the last is alone in its batch.
        drawn = [np.stack(list(exported.draw(own))) for own in requests]
    except Exception as error:  # torch and ONNX Runtime raise many kinds, with no common base.
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:300]
        raise RayganError(f"{refusal}: a network does something that ONNX cannot ({cause}).") from error
    difference = max(int(np.abs(own - other).max()) for own, other in zip(expected, drawn, strict=True))
    if difference > TOLERANCE:
        raise RayganError(
            f"{refusal}: in ONNX its pictures differ by {difference} levels of 255. A part of your own may "
            "draw its own random numbers, or depend on the batch's size or the caption's length."
        )
    return difference


def _trial_requests(model: Model, *, edits: bool) -> list[PictureRequest]:
    """Of other sizes than those that the graphs were traced with."""
    random, requests = np.random.default_rng(0), []
    for seed, length in enumerate((3, 12, 7, 1)):
        tokens = random.integers(1, len(model.card.vocabulary), length, endpoint=True).tolist()
        if model.builder.recolours:  # Without a colour, it would change nothing.
            words = enumerate(model.card.vocabulary, start=1)
            tokens[0] = next((number for number, word in words if word in COLOURS), tokens[0])
        blotches = Image.fromarray(random.integers(256, size=(8, 8, 3), dtype=np.uint8))
        request, marked = PictureRequest(tokens, seed), np.ones((model.edit_size,) * 2, np.uint8)
        if edits:
            canvas = Canvas(blotches.resize(marked.shape), model.edit_size, mask=marked, finder=model.finder)
            request = canvas.fill(request)
        requests.append(request)
    return requests
