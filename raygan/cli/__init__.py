"""The `raygan` command. Each command imports its work when it runs, so that help is quick."""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, NoReturn

import typer

from raygan import __version__
from raygan.cli import (
    ablate,
    bench,
    compare,
    demo,
    export,
    pictures,
    prepare,
    published,
    recipes,
    scores,
    serve,
    train,
    tune,
)
from raygan.cli.examples import epilog
from raygan.errors import RayganError, UnknownWordWarning

app = typer.Typer(
    help="Train GANs that draw a picture from a caption and edit a photo by one.",
    epilog="`raygan COMMAND --help` gives a command's options and an example.",
    context_settings={"help_option_names": ["-h", "--help"]},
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
    export.export,
    bench.bench,
):
    name = command.__name__.rstrip("_")
    # A summary that is given is wrapped. One that is taken from the docstring is cut off.
    summary = str(command.__doc__).partition("\n")[0].partition(". ")[0].removesuffix(".") + "."
    app.command(name, short_help=summary, epilog=epilog(name))(command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"raygan {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    pass


def _skip_last_collection() -> None:
    """Collecting torch's modules would add a second or two to the exit."""
    if "triton" not in sys.modules:  # It would list all its objects as leaks.
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    atexit.register(_skip_last_collection)
    words = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Users' names may be in any script.
    with warnings.catch_warnings(action="always", category=UnknownWordWarning):
        warnings.showwarning = _show_warning
        try:
            status = app(words or ["--help"], prog_name="raygan", standalone_mode=False)
        except typer.TyperException as error:
            known = [each.name for each in app.registered_commands if each.name in words[:1]]
            _fail(f"{error.format_message()} See `{' '.join(['raygan', *map(str, known), '--help'])}`.", 2)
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
