"""What a model card says of a run. It names no path, URL or caption, since cards get shared."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from raygan.inference.model_card import Origin, as_code
from raygan.inference.model_folder import READY_PREFIX
from raygan.settings import flatten
from raygan.training.run import Best, Run

_TASKS = {"text": "generating", "edit": "editing"}
# The sections that decide what is learned. Others say where things are, or how the work is run.
_SHOWN = ("data", "model", "discriminator", "loss", "protocol", "micro_batches")
_PARTS = ("kind", "text", "backbones", "corrector", "reader", "corrector_reader", "upsampling", "objective")
_CHOICES = (*_PARTS, "gan", "norm", "activation", "conditioning", "protocol", "hold_out", "long_captions")


def origin_of(run: Run, phase: str, step: int, scored: Mapping[str, Best]) -> Origin:
    """Of the weights at that step. `scored` has their validation score for each task, if they have one."""
    paragraphs = [_recipe(run), _lengths(run, phase, step), *_validation(scored)]
    return Origin(_data(run), "\n\n".join(paragraphs))


def _data(run: Run) -> str:
    data, start = run.record.data, run.settings.pretrained
    text = (
        f"It was trained on {data.training_photos:,} photos with captions, from the store "
        f"`{data.fingerprint}`. raygan does not know where they came from, or on what terms."
    )
    if start.model:
        name = as_code(start.model) if start.model.startswith(READY_PREFIX) else "another model"
        text += f" It was fine-tuned from {name}, so the terms in that model's card apply too."
    if start.encoders:
        text += " Its text and image encoders were trained elsewhere."
    return text


def _recipe(run: Run) -> str:
    settings, stated = run.settings, run.record.explicit or ()
    values, sections = flatten(settings.model_dump()), (*_SHOWN, *settings.phases)
    changes = [
        as_code(f"{name}={values[name]}")
        for name in stated
        if name.partition(".")[0] in sections and _is_public(name, values.get(name))
    ]
    text = f"{as_code(settings.recipe)} at {settings.size} size, with seed {settings.seed}."
    return f"{text} Among its settings are {', '.join(changes)}." if changes else text


def _is_public(name: str, value: Any) -> bool:
    """Any text that a user's own part reads might be a path or a key."""
    if isinstance(value, str):
        return name.rpartition(".")[2] in _CHOICES and bool(re.fullmatch(r"[\w-]+", value))
    return all(
        isinstance(each, int | float) for each in (value if isinstance(value, list | tuple) else [value])
    )


def _lengths(run: Run, phase: str, step: int) -> str:
    settings, later = run.settings, run.phases_after(phase)
    rows = ["| phase | steps | of | images seen |", "|---|---|---|---|"]
    for name in settings.active_phases:
        steps = step if name == phase else 0 if name in later else run.steps_done(name)
        images = steps * settings.images_per_step(name)
        rows.append(f"| `{name}` | {steps:,} | {run.steps_wanted(name):,} | {images:,} |")
    return "\n".join(rows)


def _validation(scored: Mapping[str, Best]) -> Iterator[str]:
    if scored:
        scores = " and ".join(
            f"{best.score:.3f} for {_TASKS[task]} (`{best.phase}` step {best.step:,}, "
            f"{best.samples:,} samples)"
            for task, best in scored.items()
        )
        yield (
            f"Its validation score was {scores}. That runs from 0 to 1, higher is better, and it compares "
            "only the checkpoints of one run."
        )
