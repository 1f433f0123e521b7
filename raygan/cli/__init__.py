"""The `raygan` command. Each command imports its work when it runs, so that help is quick."""

import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import typer

from raygan.cli import (
    ablate,
    bench,
    compare,
    demo,
    pictures,
    prepare,
    published,
    recipes,
    scores,
    serve,
    train,
    tune,
)
from raygan.errors import RayganError, UnknownWordWarning

app = typer.Typer(
    help="Train GANs that draw a picture from a caption and edit a photo by one.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    prepare.prepare,
    recipes.recipes,
    train.train,
    pictures.generate,
    pictures.edit,
    pictures.morph,
    serve.serve,
    scores.evaluate,
    scores.fid,
    compare.compare,
    ablate.ablate,
    tune.tune,
    published.import_,
    bench.bench,
):
    app.command(command.__name__.rstrip("_"))(command)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' names may be in any script.
    with warnings.catch_warnings(action="always", category=UnknownWordWarning):
        warnings.showwarning = _show_warning
        try:
            status = app(words or ["--help"], prog_name="raygan", standalone_mode=False)
        except typer.TyperException as error:
            _fail(f"{error.format_message()} See `raygan {words[0]} --help`.", 2)
        except (RayganError, OSError) as error:
            _fail(str(error), 1)
        except Exception as error:
            from raygan.files import is_storage_error

            if not is_storage_error(error):
                raise
            _fail(f"The storage cannot be reached: {error}", 1)
    sys.exit(status or 0)


def _fail(message: str, status: int) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
