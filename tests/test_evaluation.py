import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from safetensors.torch import load_file, save_file

import raygan
from raygan import RayganError
from raygan.data.bird_drawing import PALETTE
from raygan.data.prepare import prepare
from raygan.data.records import Record
from raygan.data.sources import drawn
from raygan.data.subsets import whole
from raygan.evaluation import extractor_choice, extractors, features, metrics, validation
from raygan.evaluation.candidates import Candidate
from raygan.evaluation.columns import WITHOUT_DOWNLOADS
from raygan.evaluation.eval_set import EvalSet
from raygan.evaluation.evaluate import Evaluation, Plan
from raygan.evaluation.folders import open_side
from raygan.evaluation.metrics import Statistics
from raygan.evaluation.validation import Validator
from tests.pictures import noise_picture, opened, saved
from tests.training import copy_of, train_here

WEIGHTS = extractor_choice.ExtractorSources()


@pytest.fixture
def run(finished_run, tmp_path):
    return copy_of(finished_run, tmp_path / "run")


@pytest.fixture(scope="module")
def matched(tmp_path_factory):
    """A run whose encoders have learned, and whose generator has not."""
    changes = {
        "max_steps": 200,
        "matching.batch_size": 16,
        "synthesis.images": 4,
        "model.encoders.small_width": 8,
    }
    quiet = {"logging.checkpoint_seconds": 600, "logging.every_steps": 50}
    store = prepare(drawn.read(1), tmp_path_factory.mktemp("more"))
    return train_here(store, tmp_path_factory.mktemp("matched"), changes | quiet, "dm-gan")


def scored(model, store, samples=70, **plan):
    (card,) = Evaluation([str(model)], Plan(str(store), samples, scores=WITHOUT_DOWNLOADS, **plan)).run()
    return card


def values(card):
    return {
        (task, name, key): score.value
        for task, rows in card.tasks.items()
        for name, row in rows.items()
        for key, score in row.items()
    }


def test_the_reference_rows_give_each_score_its_scale(run, split_store):
    card = scored(run, split_store.path)
    found = values(card)
    assert {task: list(rows) for task, rows in card.tasks.items()} == {
        "text": ["model", "real photos", "chance"],
        "edit": ["model", "real photos", "photo unchanged", "chance"],
    }
    assert found["text", "real photos", "body_colour"] == 1
    assert found["text", "chance", "body_colour"] < 0.3
    for key in ("pixel_distance", "body_colour", "change_inside", "change_outside"):
        assert found["edit", "photo unchanged", key] == 0
    assert found["edit", "photo unchanged", "mp"] == found["edit", "photo unchanged", "text_similarity"]
    assert found["edit", "chance", "pixel_distance"] > 0.05
    score = card.tasks["text"]["model"]["r_precision"]
    assert [score.protocol[key] for key in ("samples", "real_photos", "seed")] == [70, 64, 0]
    assert "Too few samples" in score.notes[0]
    assert "trained with these encoders" in score.notes[1]


def test_a_perfect_editor_gets_perfect_scores(run, split_store, monkeypatch):
    def repaint(candidate, data, task, seed, numbers):
        for index in numbers:
            edit, photo = data.eval_set.edit(index), data.eval_set.photo(index)
            part = np.asarray(opened(data.eval_set.stored(index, "masks"))) == 1 + edit.part
            photo.paste(PALETTE[edit.colours[edit.part]], mask=Image.fromarray(part))
            yield photo

    monkeypatch.setattr(Candidate, "pictures", lambda *arguments: list(repaint(*arguments)))
    found = values(scored(run, split_store.path, tasks=["edit"]))
    assert min(found["edit", "model", f"{part}_colour"] for part in ("body", "wings", "crown")) > 0.95
    assert found["edit", "model", "change_inside"] > 0.2
    assert found["edit", "model", "change_outside"] < 0.01


def test_scores_do_not_depend_on_the_batch_size_and_are_kept(run, split_store, tmp_path, monkeypatch):
    first = scored(run, split_store.path)
    with monkeypatch.context() as patch:
        patch.setattr(extractors.FeatureExtractor, "features", lambda *_: pytest.fail("it was scored again"))
        assert scored(run, split_store.path) == first
    assert scored(run, split_store.path, seed=1) != first
    shutil.rmtree(run / "model/scores")
    monkeypatch.setenv("RAYGAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(features, "CHUNK", 9)
    monkeypatch.setitem(features.BATCH, "cpu", 2)
    assert values(scored(run, split_store.path)) == pytest.approx(values(first), abs=1e-4)


def test_a_pair_at_chance_gives_way_to_a_better_one(run, matched, split_store):
    def r_precisions(*models, **plan):
        plan = Plan(str(split_store.path), 70, scores=["r_precision"], **plan)
        cards = Evaluation([str(model) for model in models], plan).run()
        return [card.tasks["text"]["model"]["r_precision"] for card in cards]

    (weak,), (alone,) = r_precisions(run), r_precisions(matched.folder)
    assert "not shown to beat chance" in weak.notes[-1]
    other, own = r_precisions(run, matched.folder)
    shutil.rmtree(run / "model/scores")
    assert r_precisions(matched.folder, run) == [own, other]
    assert own == alone
    assert own.protocol == other.protocol != weak.protocol
    assert (len(own.notes), len(other.notes)) == (2, 1)
    assert r_precisions(run, sources=extractor_choice.ExtractorSources(judge=str(matched.folder))) == [other]
    assert r_precisions(run) == [weak]
    assert not (split_store.path / "judge").exists()


@given(st.lists(st.integers(0, 3), min_size=3, max_size=12), st.integers(0, 99))
def test_distractors_and_unrelated_photos_are_of_other_classes(tmp_path_factory, labels, seed):
    records = [
        Record(str(n), "test", saved(noise_picture(4 + n, 4)), [f"a {n}", f"b {n}"], str(label))
        for n, label in enumerate(labels)
    ]
    eval_set = EvalSet(whole(prepare(records, tmp_path_factory.mktemp("store")).split("test")), seed, 100)
    classes = np.resize(eval_set.classes, 30)
    assert len({eval_set.caption(index) for index in range(2 * len(labels))}) == 2 * len(labels)
    assert (classes[eval_set.other_class_photos] != eval_set.classes).all()
    assert (classes[eval_set.same_class_photos] == eval_set.classes).all()
    assert (classes[eval_set.distractors(20, 30, count=2)] != classes[:20, None]).all()
    assert eval_set.distractors(20, 30) is None


def test_pixels_that_are_not_finite_are_an_error(run, split_store):
    weights = load_file(run / "model/model.safetensors")
    weights["corrector.to_image.conv.weight"][0, 0, 0, 0] = torch.nan
    save_file(weights, run / "model/model.safetensors")
    with pytest.raises(RayganError, match="not finite"):
        scored(run, split_store.path)


def test_validation_prefers_real_photos_and_warns_plainly(matched, split_store, monkeypatch):
    extractor, model = extractors.EncoderExtractor.load(str(matched.folder)), raygan.load(matched.folder)
    validator = Validator(whole(split_store.split("test")), 64, extractor, 64, 76 / 64)

    def of(photo_for):
        def draw(model, eval_set, task, seed, numbers):
            return [eval_set.crop(photo_for(index) + (64 if seed else 0), 64)[0] for index in numbers]

        monkeypatch.setattr(validation, "draw_samples", draw)
        result = validator(model)
        return result.score, set(validator.warnings(result))

    faithful, deaf = of(lambda index: index), of(lambda index: (index + 1) % 64)
    monkeypatch.setattr(
        validation, "draw_samples", lambda *arguments: [noise_picture(64, 64)] * len(arguments[-1])
    )
    collapsed = validator(model)
    assert faithful[0] > deaf[0] > collapsed.score
    assert (faithful[1], deaf[1]) == (set(), {"caption"})
    assert set(validator.warnings(collapsed)) == {"caption", "collapse"}


def test_the_report_is_self_contained_and_keeps_captions_as_text(
    run_command, run, matched, split_store, tmp_path
):
    class Tags(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.append((tag, dict(attributes)))

    caption, tags = "a red bird <script>alert(1)</script>", []
    records = [
        Record(record.name, "test", record.image, [caption], record.label)
        for record in split_store.split("test")
    ]
    store, odd = (
        prepare(records, tmp_path / "store").path,
        shutil.copytree(matched.folder.path, tmp_path / "<i>$x^$"),
    )
    options = ["--data", store, "--samples", 4, "--scores", ",".join(WITHOUT_DOWNLOADS)]
    status, output, errors = run_command("compare", run, odd, "--out", "report.html", *options)
    assert status == 0, errors
    assert "<i>$x^$" in output
    assert "R-precision needs 99 captions" in output
    page = (tmp_path / "report.html").read_text()
    Tags().feed(page)
    assert "&lt;script&gt;" in page
    assert not {"script", "i", "link"} & {tag for tag, _ in tags}
    assert all(attributes["src"].startswith("data:") for tag, attributes in tags if tag == "img")
    assert {"attention", "stage 3, 64 px", "validation score against time"} <= {
        attributes.get("alt") for _, attributes in tags
    }


def test_fid_is_the_public_scripts(run_command, shared, tmp_path):
    expected, coco = load_file(shared / "parity/fid-expected.safetensors"), shared / "data/coco/train2017"
    found = extractors.InceptionExtractor(WEIGHTS.inception).features(open_side(str(coco))(range(10)))
    torch.testing.assert_close(found, expected["coco/train2017"], rtol=0, atol=1e-3)
    np.savez(tmp_path / "coco.npz", mu=found.double().mean(0), sigma=found.double().T.cov())
    for side in (coco, "coco.npz"):
        result = json.loads(run_command("fid", side, shared / "data/flowers/jpg", "--json")[1])
        assert result["fid"] == pytest.approx(expected["fid_against_flowers/jpg"].item(), abs=0.01)
        assert "Too few samples" in result["notes"][0]


def test_real_birds_beat_spoilt_ones(shared):
    table = pq.read_table(next((shared / "data/birds").rglob("*test*.parquet"))).to_pylist()
    rows = table[:: len(table) // 32][:32]
    photos = [opened(row["image"]["bytes"]).convert("RGB") for row in rows]
    reference, real, captions = photos[::2], photos[1::2], [row["captions"][0] for row in rows[1::2]]
    blurred = [photo.filter(ImageFilter.GaussianBlur(6)) for photo in real]
    noised = [Image.blend(photo, noise_picture(*photo.size), 0.7) for photo in real]
    for extractor in (
        extractors.InceptionExtractor(WEIGHTS.inception),
        extractors.DinoExtractor(WEIGHTS.dino),
    ):
        ours, good, *spoilt = map(extractor.features, (reference, real, blurred, noised))
        for bad in spoilt:
            assert metrics.kernel_distance(good, ours) < metrics.kernel_distance(bad, ours)
            near, far = (
                metrics.frechet_distance(Statistics.of(each), Statistics.of(ours)) for each in (good, bad)
            )
            assert near < far

    clip = extractors.ClipExtractor(WEIGHTS.clip)
    pictures, sentences = clip.features(real), clip.features(captions)
    assert (
        metrics.cosines(pictures, sentences).mean() > metrics.cosines(pictures, sentences.roll(8, 0)).mean()
    )
    network, _, tokenize = clip._parts
    torch.testing.assert_close(
        sentences[:2], network.encode_text(tokenize(captions[:2]), normalize=True), rtol=1e-4, atol=1e-4
    )
    logits = extractors.ClassifierExtractor(WEIGHTS.classifier).features(real[:4])
    assert (logits.argmax(1) < 150).all()  # ImageNet lists its birds among these.
