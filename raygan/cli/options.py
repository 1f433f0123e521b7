"""The arguments and options that commands share."""

from typing import Annotated, Literal

import typer

Recipe = Annotated[str, typer.Argument(help="A recipe's name, or a recipe file.")]
ModelPath = Annotated[str, typer.Argument(help="A run folder or a model folder.")]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="[KEY=VALUE]...", help="Settings to change, such as loss.damsm=2."),
]
SizeName = Literal["tiny", "paper"]
Size = Annotated[SizeName, typer.Option(help="paper has the published networks; tiny learns on a CPU.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same picture.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Default: one for each GPU, else one.")]
