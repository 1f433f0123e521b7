import shlex
import shutil
import sys
from typing import Annotated

import typer

import raygan
from raygan.cli.options import Overrides
from raygan.cli.train import train_with_status


def demo(
    overrides: Overrides = None, out: Annotated[str, typer.Option(help="The run folder.")] = "runs/demo"
) -> None:
    """Draw birds, train tiny dm-manigan on them, and show what it generates and edits."""
    from raygan.data.photos import encode
    from raygan.data.sources import DRAWN
    from raygan.evaluation.drawn_scores import examples, score_edits, score_generation
    from raygan.evaluation.samples import sample_sheet
    from raygan.files import locate, write_atomically
    from raygan.recipes import parse_overrides
    from raygan.training.planning import Request

    train_with_status(Request("dm-manigan", DRAWN, out, "tiny", overrides=parse_overrides(overrides or ())))
    model, shown = raygan.load(out), examples()
    sheet, photo = (f"{out.rstrip('/')}/{name}" for name in ("samples.png", "bird.png"))
    write_atomically(locate(sheet), encode(sample_sheet(model, shown)))
    write_atomically(locate(photo), encode(shown[0][1]))

    print("\nOn colour combinations that training never saw:")
    if model.can_generate:
        drawn = score_generation(model)
        print(f"  generated  body {drawn.body:.1%} right, wings {drawn.wings:.1%}, crown {drawn.crown:.1%}")
        print(
            f"             two seeds differ by {drawn.seed_difference:.3f} (mean absolute, pixels in 0 to 1)"
        )
    if model.can_edit:
        edits = score_edits(model)
        print(
            f"  edited     new body colour {edits.body:.1%}, background moved {edits.background_change:.3f}"
        )
    caption = '"a blue bird with yellow wings and a red crown"'
    command = "raygan" if shutil.which("raygan") else f"{shlex.quote(sys.executable)} -m raygan"
    print(f"\nLook at {sheet}, then try:")
    print(f"  {command} generate {shlex.quote(out)} {caption} --count 4 --out birds")
    print(f"  {command} edit {shlex.quote(out)} {shlex.quote(photo)} {caption} --out edited.png")
