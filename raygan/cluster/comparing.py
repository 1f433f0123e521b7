"""`raygan compare`, from the request to the report."""

import itertools
from collections.abc import Mapping, Sequence

from upath import UPath

from raygan.cluster.connection import refuse_temporary_output
from raygan.cluster.observer import Observer
from raygan.cluster.scoring import ScoringOptions, run_of, score
from raygan.errors import RayganError
from raygan.evaluation import report
from raygan.evaluation.scorecard import Scorecard
from raygan.files import is_local, locate, write_atomically


def write_comparison(
    models: Mapping[str, str], out: str, title: str, options: ScoringOptions, observer: Observer
) -> dict[str, Scorecard]:
    """`models` maps the names to show to their folders."""
    report_file(out, options.overwrite)
    evaluation, cards = score(list(models.values()), options, observer)
    entries = {
        name: report.Entry(candidate, card, run.metrics() if (run := run_of(model)) else [])
        for (name, model), candidate, card in zip(models.items(), evaluation.candidates, cards, strict=True)
    }
    page = report.render(entries, evaluation.data, title)
    write_atomically(report_file(out, options.overwrite), page.encode())  # The file may exist by now.
    return dict(zip(models, cards, strict=True))


def report_file(out: str, overwrite: bool) -> UPath:
    """Refuses a place where no report can be written, or where something would be lost."""
    refuse_temporary_output(out)
    file = locate(out)
    if file.suffix.lower() not in (".html", ".htm") or file.is_dir():
        raise RayganError(f"Cannot write a report to {out}. Give a file name ending in .html.")
    for parent in (parent for parent in file.parents if is_local(file) and parent.is_file()):
        raise RayganError(f"Cannot write a report to {out}: {parent} is a file.")
    if file.exists() and not (overwrite or report.is_comparison(file)):
        raise RayganError(
            f"{out} exists and is not a comparison by raygan. Give another --out, or --overwrite."
        )
    return file


def short_names(models: Sequence[str]) -> dict[str, str]:
    """Names each model by the shortest end of its path that tells them all apart."""
    paths = {locate(model): model for model in models}
    for length in itertools.count(1):
        names = {"/".join(path.parts[-length:]): model for path, model in paths.items()}
        if len(names) == len(paths) or all(length >= len(path.parts) for path in paths):
            break
    return names if len(names) == len(paths) else {str(path): model for path, model in paths.items()}
