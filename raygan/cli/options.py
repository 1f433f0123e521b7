"""The arguments and options that commands share."""

from typing import Annotated, Any, Literal

import typer


def _keep_to(device: str | None) -> str | None:
    if device == "cpu":
        from raygan.devices import hide_gpus

        hide_gpus()
    return device


def settings_of(overrides: list[str] | None) -> dict[str, Any]:
    from raygan.recipes import parse_overrides

    return parse_overrides(overrides or ())


def recipe_names() -> list[str]:
    from raygan.recipes import names

    return names()


Recipe = Annotated[
    str, typer.Argument(help="A recipe's name, or a recipe file.", autocompletion=recipe_names)
]
ModelPath = Annotated[
    str, typer.Argument(help="A run or model folder, pretrained:birds, or hf://OWNER/NAME.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="KEY=VALUE", help="Settings to change, such as loss.damsm=2."),
]
SizeName = Literal["tiny", "paper"]
Size = Annotated[SizeName, typer.Option(help="paper has the published networks; tiny learns on a CPU.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same picture.")]
Truncation = Annotated[
    float | None,
    typer.Option(help="From 0 to 1: lower gives more typical, less varied pictures. Default: none."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Device = Annotated[
    Literal["gpu", "cpu"] | None,
    typer.Option(callback=_keep_to, help="Default: gpu if there is one, or if the cluster can start one."),
]
Captions = Annotated[
    str | None, typer.Option(help="A second place that holds the captions: a table, folder or archive.")
]
ImageColumn = Annotated[str | None, typer.Option(help="The table's column of photos, if that is ambiguous.")]
CaptionColumn = Annotated[str | None, typer.Option(help="Its column of captions, or several with commas.")]
LabelColumn = Annotated[str | None, typer.Option(help="Its column of classes.")]
SplitColumn = Annotated[str | None, typer.Option(help="Its column that says train, validation or test.")]
CaptionTemplate = Annotated[
    str | None, typer.Option(help='For photos without a caption, such as "a photo of a {class}".')
]
Captioner = Annotated[
    str | None,
    typer.Option(
        help="A model that captions the photos without one, such as HuggingFaceTB/SmolVLM-256M-Instruct."
    ),
]
Workers = Annotated[int | None, typer.Option(min=1, help="Default: one for each GPU, else one.")]
