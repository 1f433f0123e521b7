"""`raygan compare`, from the request to the tables and the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from upath import UPath

from raygan.cluster.connection import refuse_temporary_output
from raygan.cluster.observer import Observer
from raygan.cluster.scoring import ScoringOptions, run_of, score
from raygan.cluster.variants import variant_settings, variants_of
from raygan.errors import RayganError
from raygan.evaluation import report
from raygan.evaluation.comparison import Comparison, ScoredRun
from raygan.evaluation.table_files import CSV_HEADER, LATEX_HEADER, as_csv, as_latex
from raygan.files import Location, is_local, locate, write_atomically
from raygan.inference.model_folder import find_model

_HEAD_BYTES = 8192


class _Kind(NamedTuple):
    noun: str
    suffixes: tuple[str, ...]
    is_ours: Callable[[bytes], bool]  # Given the start of a file.


_KINDS = {
    "out": _Kind("report", (".html", ".htm"), report.is_comparison),
    "csv": _Kind("CSV table", (".csv",), lambda head: head.startswith(CSV_HEADER.encode())),
    "latex": _Kind("LaTeX table", (".tex",), lambda head: head.startswith(LATEX_HEADER.encode())),
}


@dataclass(frozen=True)
class Outputs:
    """The files to write. Each may replace an earlier one of its kind, and with `overwrite` any file."""

    out: Location | None = None  # The HTML report.
    csv: Location | None = None
    latex: Location | None = None
    overwrite: bool = False

    def files(self) -> dict[str, UPath]:
        """By option. Refuses a place where nothing can be written, or where something would be lost."""
        return {option: self._file(option, place) for option in _KINDS if (place := getattr(self, option))}

    def _file(self, option: str, place: Location) -> UPath:
        refuse_temporary_output(str(place))
        file, (noun, suffixes, is_ours) = locate(place), _KINDS[option]
        if file.suffix.lower() not in suffixes or file.is_dir():
            raise RayganError(f"Cannot write a {noun} to {place}. Give a file name ending in {suffixes[0]}.")
        for parent in (parent for parent in file.parents if is_local(file) and parent.is_file()):
            raise RayganError(f"Cannot write a {noun} to {place}: {parent} is a file.")
        if file.exists() and not self.overwrite:
            with file.open("rb") as opened:
                if not is_ours(opened.read(_HEAD_BYTES)):
                    raise RayganError(
                        f"{place} exists and is not a {noun} by raygan. "
                        f"Give another --{option}, or --overwrite."
                    )
        return file


def compare(
    models: Sequence[str] | Mapping[str, Sequence[str]],
    outputs: Outputs,
    options: ScoringOptions,
    observer: Observer,
    title: str = "Comparison",
) -> Comparison:
    """`models` maps each row's name to its runs. In a list, runs that differ only in seed share a row."""
    wanted = outputs.files()
    rows = models if isinstance(models, Mapping) else variants_of(models)
    if not (rows and all(rows.values())):
        raise RayganError("Nothing to compare: give at least one run for each row.")
    for name, own in rows.items():
        if len({find_model(model) for model in own}) < len(own):
            raise RayganError(f"The row {name} has the same run twice. Give one run for each seed.")
    runs = {model: run_of(model) for own in rows.values() for model in own}
    evaluation, cards = score(list(runs), options, observer)
    scored, entries = {}, {}
    for (model, run), candidate, card in zip(runs.items(), evaluation.candidates, cards, strict=True):
        scored[model] = ScoredRun(folder=model, seed=run.settings.seed if run else None, scorecard=card)
        entries[model] = report.Entry(
            candidate, *((run.metrics(), variant_settings(run)) if run else ([], {}))
        )
    comparison = Comparison.of({name: [scored[model] for model in own] for name, own in rows.items()}, title)
    writers: dict[str, Callable[[Comparison], str]] = {
        "csv": as_csv,
        "latex": as_latex,
        "out": lambda comparison: report.render(comparison, entries, evaluation.data),
    }
    texts = {option: writers[option](comparison) for option in wanted}
    for option, file in outputs.files().items():  # A file may exist by now.
        write_atomically(file, texts[option].encode())
    return comparison
