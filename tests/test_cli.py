"""The commands that need no Ray, and the refusals that come before it."""

import json
import os
import shlex
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer
from PIL import Image

import raygan
from raygan.cli import app
from raygan.cli.examples import EXAMPLES
from tests.pictures import largest_difference, noise_picture, saved
from tests.training import contents, copy_of, small_words


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "raygan", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "generate" in result.stdout
    assert not imported & {"torch", "ray", "numpy", "pyarrow", "pydantic"}


def test_help_is_whole_and_each_commands_examples_parse(run_command):
    overview = " ".join(run_command("-h")[1].split())
    for name, command in typer.main.get_command(app).commands.items():
        assert f"{name} {command.short_help}" in overview
        shown = run_command(name, "-h")[1]
        assert f"\n    raygan {name}" in shown
        assert max(map(len, shown.partition("Example")[2].splitlines())) <= 80
        for example in EXAMPLES[name]:
            command.make_context(name, shlex.split(example.replace("\\\n", "")))


def test_version(run_command):
    assert run_command("--version") == (0, f"raygan {raygan.__version__}\n", "")


@pytest.mark.parametrize(
    ("line", "expected"), [("raygan gen", ["generate"]), ("raygan train dm-", ["dm-gan", "dm-manigan"])]
)
def test_the_shell_completes_commands_and_recipes(line, expected):
    asked = {"_RAYGAN_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    output = subprocess.check_output([sys.executable, "-m", "raygan"], env=os.environ | asked, text=True)
    assert output.split() == expected


def test_recipes_are_listed_and_printed_as_recipe_files(run_command, tmp_path):
    assert {"dm-gan", "dm-manigan"} <= {
        recipe["name"] for recipe in json.loads(run_command("recipes", "--json")[1])
    }
    (tmp_path / "mine.yaml").write_text(run_command("recipes", "dm-gan", "loss.damsm=3")[1])
    assert json.loads(run_command("recipes", "mine.yaml", "--json")[1])["loss"]["damsm"] == 3


def test_prepare_prints_json_alone(run_command, tmp_path):
    rows = {"image": [saved(noise_picture(8, 8)), b"junk"], "captions": [["a", "b"], ["c"]]}
    pq.write_table(pa.table(rows), tmp_path / "train.parquet")
    summary = json.loads(run_command("prepare", "train.parquet", "store", "--json")[1])
    assert [summary[key] for key in ("images", "captions", "splits", "skipped")] == [1, 2, {"train": 1}, 1]


def test_generate_writes_pythons_pictures_in_caption_order(run_command, finished_run, tmp_path):
    captions = ["yellow/../bird", "a red zorp", *["blue bird"] * 4]
    status, _, errors = run_command(
        "generate", finished_run.folder, *captions, "--out", "a", "--seed", 9, "--count", 2
    )
    assert (status, errors) == (0, "warning: Unknown words left out of 'a red zorp': zorp\n")
    expected = raygan.load(finished_run.folder).generate(
        [caption.replace("zorp", "") for caption in captions], 9, 2
    )
    for file, picture in zip(sorted((tmp_path / "a").iterdir()), expected, strict=True):
        assert largest_difference(Image.open(file), picture) == 0


def test_generate_overwrites_no_other_picture(run_command, finished_run, tmp_path):
    (tmp_path / "0000-a-bird-seed0.png").write_bytes(b"mine")
    for _ in range(2):
        run_command("generate", finished_run.folder, "a bird", "--out", ".")
    assert len(contents(tmp_path)) == 2
    assert b"mine" in contents(tmp_path).values()


def test_generate_reads_a_file_as_people_save_it(run_command, finished_run, tmp_path):
    (tmp_path / "captions.txt").write_bytes("\ufeffa red bird\r\n\r\n  a blue bird ".encode())
    run_command("generate", finished_run.folder, "--file", "captions.txt", "--out", "a")
    run_command("generate", finished_run.folder, "a red bird", "a blue bird", "--out", "b")
    from_file, from_words = (
        {path.name: data for path, data in contents(tmp_path / name).items()} for name in "ab"
    )
    assert len(from_file) == 2
    assert from_file == from_words


def test_morph_writes_a_strip_or_an_animation(run_command, finished_run, tmp_path):
    run_command("morph", finished_run.folder, "a red bird", "a blue bird", "--frames", 5, "--out", "a.png")
    run_command("morph", finished_run.folder, "a red bird", "--frames", 5, "--out", "a.gif")
    assert Image.open(tmp_path / "a.png").size == (5 * 64, 64)
    assert Image.open(tmp_path / "a.gif").n_frames == 8


def test_edit(run_command, finished_run, tmp_path):
    noise_picture(120, 70).save(tmp_path / "photo.jpg")
    assert (
        run_command("edit", finished_run.folder, "photo.jpg", "a bird", "--out", "new/edit.png", "--seed", 2)[
            0
        ]
        == 0
    )
    expected = raygan.load(finished_run.folder).edit(Image.open(tmp_path / "photo.jpg"), "a bird", seed=2)
    assert largest_difference(Image.open(tmp_path / "new/edit.png"), expected) == 0


def test_a_finished_run_starts_no_ray(run_command, store, finished_run, tmp_path):
    run = copy_of(finished_run, tmp_path / "run")
    status, _, errors = run_command("train", "dm-manigan", "--data", store.path, "--out", run, *small_words())
    assert (status, errors) == (0, "Every phase is finished.\n")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("genrate", "Did you mean 'generate'? See `raygan --help`."),
        ("--verbose", "See `raygan --help`."),
        ("generate --out", "See `raygan generate --help`."),
        ("tune gamas --data STORE --out a", "The sweeps are contrastive"),
        ("train dm-gam --data STORE --out run", "The recipes are attngan"),
        ("train dm-gan --data absent --out run", "absent does not exist"),
        ("train dm-gan --data STORE --out run loss.kll=1", "Did you mean loss.kl?"),
        ("train dm-gan --data STORE --out run --size huge", "'huge' is not one of"),
        ("train dm-gan --data STORE --out run --workers 0", "--workers"),
        ("train dm-gan --data STORE --out notes.png", "not a run"),
        ("train dm-gan --data STORE --out nowhere://run", "Cannot open"),
        ("train dm-gan --data STORE", "Missing option '--out'"),
        (
            "train dm-gan --data STORE --out run --size paper pretrained.inception=a.safetensors",
            "inception=FILE",
        ),
        ("prepare . store", "holds notes.png"),
        ("generate absent bird --out a", "absent does not exist"),
        ("generate MODEL bird zorp --out a", "knows no word of 'zorp'"),
        ("generate MODEL bird --seed -1 --out a", "seed is -1"),
        ("edit MODEL notes.png bird --out a.png", "notes.png is not in a known image format"),
        ("edit MODEL notes.png bird --out notes.png", "the photo itself"),
        ("edit MODEL notes.png bird --out a.txt", "ending in .png"),
        ("generate MODEL --out a", "no caption"),
        ("generate MODEL --file absent --out a", "no file absent"),
        ("generate MODEL --file notes.png --out a", "notes.png, line 1: The model knows no word"),
        ("generate MODEL bird --box 0 0 1 1 --out a", "takes no box"),
        ("morph MODEL bird --frames 1 --out a.gif", "from 2 to"),
        ("train gan-cls --data STORE --out run model.acm=true", "Nothing in gan-cls reads model.acm"),
        ("train dm-gan --data STORE --out run pretrained.encoders=absent", "absent does not exist"),
        ("evaluate MODEL --scores fdi", "Did you mean fid?"),
        ("evaluate MODEL --samples 1", "from 2 to"),
        ("train dm-gan --data STORE --out run --workers 8-2", "a range such as"),
        ("train dm-gan --data STORE --out run --device gpu", "finds no GPU"),
        ("train gan-cls --data STORE --out run --from MODEL", "Fine-tune it with dm-manigan"),
        ("evaluate MODEL --scores fid --inception a.safetensors", "give it to --inception"),
        ("compare MODEL --out notes.png", "ending in .html"),
        ("fid . .", "holds 1 images"),
        ("fid notes.png .", "not an .npz"),
        ("import --generator notes.png --text-encoder notes.png --vocabulary notes.png --out a", "damaged"),
        ("ablate ecagen --data STORE --out a", "The ablations are capsule"),
        ("ablate ecagan --data STORE --out a --scores fdi", "Did you mean fid?"),
        ("serve", "raygan demo"),
        ("serve MODEL --host 0.0.0.0", "a key is required"),
        ("bench dm-gan --phase correction", "no phase 'correction'"),
    ],
)
def test_a_mistake_is_explained_briefly_and_harms_nothing(
    run_command, store, finished_run, tmp_path, line, cause
):
    (tmp_path / "notes.png").write_text("notes")
    places = {"STORE": store.path, "MODEL": finished_run.folder}
    status, output, errors = run_command(*(places.get(word, word) for word in line.split()))
    assert status != 0
    assert output == ""
    assert cause in errors
    assert len(errors.splitlines()) <= 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["notes"]


def test_bench_prints_json_alone_and_needs_no_ray(tmp_path):
    (tmp_path / "ray.py").write_text("raise ImportError")
    words = ["bench", "dm-gan", "--size", "tiny", "--batch-size", "4", "--seconds", "0", "--json"]
    result = json.loads(subprocess.check_output([sys.executable, "-m", "raygan", *words], cwd=tmp_path))
    assert result["batch_size"] == 4
    assert min(result[key] for key in ("images_per_second", "gflop_per_image", "peak_memory_gb")) > 0


def test_a_command_that_loaded_triton_ends_quietly():
    pytest.importorskip("triton")
    code = "import triton, raygan.cli; raygan.cli.main(['--version'])"
    assert not subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stderr
