"""What a run starts from: fresh weights, encoders that are brought in, or a model to fine-tune."""

from collections.abc import Collection

import torch
from torch import nn
from upath import UPath

from raygan.errors import RayganError
from raygan.files import locate, write_atomically
from raygan.inference.model_folder import (
    ENCODERS,
    MODEL,
    find_model,
    is_ready_model,
    read_card,
    read_encoders,
    read_model,
    read_weights,
    weights_file,
    write_encoders,
)
from raygan.networks.encoders import ENCODER_PARTS, fingerprint
from raygan.networks.generators import GENERATORS
from raygan.networks.pretrained import load_pretrained, pretrained_in
from raygan.networks.system import System
from raygan.recipes.declared import completed, reads_regions
from raygan.settings import FIRST_SIZE, PretrainedSettings, Settings, Size, flatten
from raygan.training.run import Run

TINY_PIXELS = 64
_EDITOR_SIZE = "model.editor_size"
# A model to fine-tune must agree with the recipe in these. It fixes the rest of its networks' settings.
_STRUCTURE = ("kind", "reader", "upsampling", "self_attention", "channel_attention", "modulation")


def initial_system(settings: Settings, vocabulary_size: int) -> System:
    """The same on every worker. DeepSpeed shares weights between them, but never buffers."""
    torch.manual_seed(settings.seed)
    return System(settings.model, vocabulary_size)


def load_backbones(network: nn.Module, sources: PretrainedSettings) -> None:
    """Encoders that are brought in come with their own. Only an imported model may lack its Inception."""
    for name, part in network.named_children():
        for backbone in pretrained_in(part):
            is_brought = sources.encoders or (sources.model and backbone.setting != "inception")
            if not (is_brought and name in ENCODER_PARTS):
                load_pretrained(backbone, sources)


def starting_system(run: Run) -> System:
    pretrained = run.settings.pretrained
    system = initial_system(run.settings, len(run.record.vocabulary) + 1)
    load_backbones(system, pretrained)
    if pretrained.encoders:
        system.load_state_dict(system.state_dict() | read_encoders(run.encoders_folder)[1].state_dict())
    if pretrained.model:
        own, brought = system.state_dict(), read_weights(run.start_folder)
        for name in brought.keys() & own.keys():
            # An embedding has gained rows for the new words.
            (own[name] if own[name].ndim == 0 else own[name][: len(brought[name])]).copy_(brought[name])
        system.text_encoder.keep_known_words(len(read_card(run.start_folder).vocabulary))
        system.remember_frozen()
        system.trained_parts = {name.partition(".")[0] for name in brought}
    if system.editor:
        system.editor.read_vocabulary(run.record.vocabulary)
    return system


def keep_start(run: Run) -> None:
    """Copy the starting weights into the run, which then needs nothing outside it but its data."""
    pretrained = run.settings.pretrained
    if pretrained.encoders and not ENCODERS.is_in(run.encoders_folder):
        write_encoders(run.encoders_folder, *read_encoders(pretrained.encoders))
    if pretrained.model and not MODEL.is_in(run.start_folder):
        source = find_model(pretrained.model)
        write_atomically(weights_file(run.start_folder), weights_file(source).read_bytes())
        MODEL.write(run.start_folder, MODEL.read(source))


def is_start_of(run: Run, location: str) -> bool:
    """Whether the model or encoders there are those of which the run keeps a copy."""
    if not (
        is_ready_model(location) or locate(location).exists()
    ):  # The original may be removed once the run has begun.
        pretrained = run.settings.pretrained
        return locate(location).name == locate(pretrained.model or pretrained.encoders or "").name
    if run.settings.pretrained.model:
        files = [weights_file(folder) for folder in (run.start_folder, find_model(location))]
        return not files[0].is_file() or files[0].read_bytes() == files[1].read_bytes()
    return not ENCODERS.is_in(run.encoders_folder) or (
        fingerprint(read_encoders(run.encoders_folder)[1]) == fingerprint(read_encoders(location)[1])
    )


def with_start(
    settings: Settings, saved: Run | None, explicit: Collection[str] = ()
) -> tuple[Settings, list[str]]:
    """The settings with the sizes of the starting model or encoders, and their vocabulary."""
    source, networks, words = settings.pretrained, settings.model, list[str]()
    if source.encoders and source.model:
        raise RayganError("A model brings its own encoders. Leave out pretrained.encoders.")
    # A run that has its copy no longer needs the original.
    is_resumed = saved is not None and (
        saved.settings.pretrained == source or not locate(source.model or source.encoders or ".").exists()
    )
    if source.encoders:
        has_copy = saved and is_resumed and ENCODERS.is_in(saved.encoders_folder)
        pair, _ = read_encoders(saved.encoders_folder if saved and has_copy else source.encoders)
        if reads_regions(settings) and not pair.regions_trained:
            raise RayganError(
                f"{source.encoders} was trained by ranking alone, and {settings.recipe} reads regions. "
                "Give DAMSM encoders."
            )
        networks, words = networks.model_copy(update={"encoders": pair.networks}), pair.vocabulary
    if source.model:
        has_copy = saved and is_resumed and MODEL.is_in(saved.start_folder)
        folder = saved.start_folder if saved and has_copy else find_model(source.model)
        return _with_model(settings, folder, explicit)
    return completed(settings.model_copy(update={"model": networks})), words


def _with_model(settings: Settings, folder: UPath, explicit: Collection[str]) -> tuple[Settings, list[str]]:
    """The recipe still says whether there is an ACM or a corrector, so that either can be added."""
    card, _ = read_model(folder)
    own, brought = settings.model, card.networks
    misfit = RayganError(
        f"{settings.pretrained.model} is a {card.recipe} model, whose networks are not {settings.recipe}'s. "
        f"Fine-tune it with {card.recipe}."
    )
    has_other_structure = any(
        own.generator.get(name) not in (None, brought.generator.get(name))
        for name in _STRUCTURE
        if brought.generator.get(name) is not None
    )
    if has_other_structure or (brought.get("acm") and not own.get("acm")):
        raise misfit
    taken = ["encoders.", "generator.", *["acm_width"] * bool(brought.get("acm"))]
    taken += ["corrector_", "editor_"] * (brought.corrector == own.corrector)
    values = {
        f"model.{name}": value
        for name, value in flatten(brought.model_dump()).items()
        if name.startswith(tuple(taken))
    }
    if GENERATORS[brought.generator.kind].grows:
        if values.get(_EDITOR_SIZE):  # The editor keeps its size, and the pictures must have at least that.
            values[_EDITOR_SIZE] = min(values[_EDITOR_SIZE], brought.image_size)
        if FIRST_SIZE in explicit:
            values[FIRST_SIZE] = max(own.generator.first_size, values.get(_EDITOR_SIZE) or 0)
    settings = completed(settings.changed(values))
    with torch.device("meta"):
        shapes = System(settings.model, len(card.vocabulary) + 1).state_dict()
    if any(
        name in shapes and shapes[name].shape != weight.shape for name, weight in read_weights(folder).items()
    ):
        raise misfit
    return settings, card.vocabulary


def size_of_model(location: str) -> Size:
    encoders = read_card(find_model(location)).networks.encoders
    return "tiny" if encoders.backbones != "pretrained" and encoders.image_size <= TINY_PIXELS else "paper"
