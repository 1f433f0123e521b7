import shlex
import shutil
import sys
from typing import Annotated

import typer

import raygan
from raygan.cli.options import Device, Overrides, settings_of
from raygan.cli.scores import print_scores
from raygan.cli.train import resumable

SAMPLES = 1024


def demo(
    overrides: Overrides = None,
    out: Annotated[str, typer.Option(help="The run folder.")] = "runs/demo",
    device: Device = None,
) -> None:
    """Draw birds, train tiny swift-1 on them, and show what it generates and edits."""
    from raygan.data.photos import encode
    from raygan.data.sources import DRAWN
    from raygan.devices import find_gpus, hide_gpus
    from raygan.evaluation.columns import FOR_BOXED_PHOTOS, WITHOUT_DOWNLOADS
    from raygan.evaluation.samples import drawn_examples, sample_sheet
    from raygan.files import locate, write_atomically

    if device is None and (problem := find_gpus().problem):
        print(f"warning: {problem} Using the CPU.", file=sys.stderr)
        hide_gpus()
    with resumable():
        raygan.train("swift-1", DRAWN, out, size="tiny", settings=settings_of(overrides), device=device)
    model, shown = raygan.load(out), drawn_examples()
    sheet, photo = (f"{out.rstrip('/')}/{name}" for name in ("samples.png", "bird.png"))
    write_atomically(locate(sheet), encode(sample_sheet(model, shown)))
    write_atomically(locate(photo), encode(shown[0][1]))

    scores = [name for name in WITHOUT_DOWNLOADS if name not in ("box_overlap", *FOR_BOXED_PHOTOS)]
    card = raygan.evaluate(out, samples=SAMPLES, scores=scores, workers=1, device=device)
    print("\nOn colour combinations that training never saw:")
    print_scores({"model": card})
    caption = '"a blue bird with yellow wings and a red crown"'
    command = "raygan" if shutil.which("raygan") else f"{shlex.quote(sys.executable)} -m raygan"
    print(f"\nLook at {sheet}, then try:")
    print(f"  {command} generate {shlex.quote(out)} {caption} --count 4 --out birds")
    print(f"  {command} edit {shlex.quote(out)} {shlex.quote(photo)} {caption} --out edited.png")
    print(f"  {command} serve {shlex.quote(out)}")
    print(f"or, with Ray's own command: serve run raygan.serve:app model={shlex.quote(out)}")
