"""The README.md of a model folder."""

import json

import pytest
from huggingface_hub import ModelCard

from raygan.files import locate
from raygan.inference.model_card import write_card, write_scores
from tests.training import copy_of, train_here


def test_a_runs_models_have_cards_with_its_data_recipe_scores_and_limits(finished_run):
    best = finished_run.best()["edit"]
    for folder in (finished_run.model_folder, finished_run.best_folder):
        card = ModelCard((folder / "README.md").read_text())
        assert (card.data.library_name, card.data.pipeline_tag) == ("raygan", "text-to-image")
        assert f"trained on {finished_run.record.data.training_photos} photos" in card.text
        assert "`dm-manigan` at tiny size" in card.text
        assert "`model.generator.width=4`" in card.text
        assert "| `synthesis` | 3 | 3 | 12 |" in card.text
        assert f"knows the {len(finished_run.record.vocabulary)} words" in card.text
    assert f"{best.score:.3f} for editing (`{best.phase}` step {best.step}," in card.text


def test_a_card_names_no_path_and_no_caption(finished_run, store, tmp_path):
    start = copy_of(finished_run, tmp_path / "secret-client")
    changes = {"pretrained.model": str(start), "validation.judge": str(start), "max_steps": 1}
    run = train_here(store, tmp_path / "secret-run", changes | {"last_phase": "synthesis"})
    text = (run.model_folder / "README.md").read_text()
    assert "fine-tuned from another model" in text
    examples = json.loads((run.model_folder / "model.json").read_text())["examples"]
    assert examples
    assert not [
        each for each in ("secret", tmp_path.parent.name, store.path.name + "/", *examples) if each in text
    ]


def test_evaluating_adds_to_the_scores_of_the_same_weights(finished_run, run_command, store, tmp_path):
    run = copy_of(finished_run, tmp_path / "run")
    for stale in (run / "model/scores").glob("*"):
        stale.unlink()

    def scored(name):
        words = ["--data", store.path, "--samples", 2, "--scores", name, "--tasks", "text", "--json"]
        score = json.loads(run_command("evaluate", run, *words)[1])["tasks"]["text"]["model"][name]
        return f"| {score['title']} | {score['text']} | 2 samples"

    rows = [scored("body_colour"), scored("pixel_diversity")]
    text = (run / "model/README.md").read_text()
    assert all(row in text for row in rows)
    assert "no scores" not in text
    assert "## Limits" in text
    assert str(store.path) not in text


@pytest.mark.parametrize(
    "change",
    [
        lambda _: b"My own notes.",
        lambda _: b"",
        lambda card: card.replace(b"First", b"Mine"),
        lambda card: card + b"A last line.\n",
        lambda card: card.decode().encode("utf-16"),
    ],
)
def test_a_card_is_replaced_until_the_user_changes_it(tmp_path, change):
    folder, file = locate(tmp_path), tmp_path / "README.md"
    write_card(folder, "Older")
    write_card(folder, "First\n\n## Scores\n\nNone.\n\n## Limits\n")
    assert file.read_text().startswith("First")
    file.write_bytes(own := change(file.read_bytes()))
    write_card(folder, "Second")
    write_scores(folder, "Some.")
    assert file.read_bytes() == own
