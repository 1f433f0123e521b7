"""The saved scores of a model's weights, as its card shows them."""

import json
from collections.abc import Iterator

from raygan.evaluation.candidates import Candidate
from raygan.evaluation.scorecard import MODEL_ROW, Scorecard
from raygan.evaluation.tables import TASK_TITLES
from raygan.files import locate, read_whole
from raygan.inference.model_card import write_scores
from raygan.inference.model_folder import is_ready_model, weights_sha256

_HEAD = (
    "Measured by `raygan evaluate`. An arrow points toward better, and ± is the standard deviation over ten "
    "splits of the samples.\n\n"
    "| task | score | value | measured on | notes |\n|---|---|---|---|---|"
)


def add_scores_to_card(candidate: Candidate) -> None:
    if is_ready_model(candidate.folder):
        return
    folder, rows = locate(candidate.folder), set[str]()
    for file in candidate.scores_folder.glob("*.json"):
        try:
            document = json.loads(read_whole(file))
            card = Scorecard.model_validate(
                {key: document[key] for key in document.keys() & Scorecard.model_fields}
            )
        except (ValueError, AttributeError):  # Not one of this version's.
            continue
        if card.model.get("weights_sha256") == candidate.sha256:
            rows.update(_rows(card))
    if rows and weights_sha256(folder) == candidate.sha256:  # Its run may have gone on meanwhile.
        write_scores(folder, "\n".join([_HEAD, *sorted(rows)]))


def _rows(card: Scorecard) -> Iterator[str]:
    for task, rows in card.tasks.items():
        for score in rows[MODEL_ROW].values():
            protocol = score.protocol
            method = f"{protocol['samples']:,} samples, {protocol['real_set']}, seed {protocol['seed']}"
            if protocol.get("truncation") is not None:
                method += f", truncation {protocol['truncation']}"
            cells = (TASK_TITLES[task], score.title, score.text, method, " ".join(score.notes))
            yield f"| {' | '.join(cells)} |"
