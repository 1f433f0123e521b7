import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from raygan import RayganError
from raygan.recipes import names, parse_overrides, resolve
from raygan.settings import flatten


def test_paper_size_has_the_published_settings():
    settings = resolve("dm-manigan", "paper")
    loss = settings.loss
    assert (loss.kl, loss.damsm, loss.perceptual) == (1, 5, 1)
    assert (loss.gamma1, loss.gamma2, loss.gamma3) == (4, 5, 10)
    assert [settings.schedule(phase).epochs for phase in settings.active_phases] == [200, 800, 500]
    assert settings.model.generator.sizes == [64, 128, 256]
    assert 0.5 ** (10 / settings.synthesis.average_half_life_images) == pytest.approx(0.999, abs=1e-7)


def test_one_setting_restores_the_papers_protocol():
    settings = resolve("dm-manigan", "paper", {"protocol": "paper"})
    assert settings.micro_batches == 1
    assert settings.data.validation_share == 0
    assert settings.loss.weight("pixel") == 0
    for schedule in (settings.synthesis, settings.correction):
        assert schedule.photo_dropout == schedule.swapped_captions == 0


def test_length_is_counted_in_images():
    assert resolve("dm-gan", "paper").steps("synthesis", 1000) == 80_000
    assert resolve("dm-gan", "paper", {"micro_batches": 4}).steps("synthesis", 1000) == 20_000
    assert resolve("dm-gan", "paper", {"max_steps": 7}).steps("synthesis", 1000) == 7


def test_a_length_in_one_unit_replaces_the_other():
    assert resolve("dm-gan", "tiny", {"synthesis.epochs": 2}).steps("synthesis", 160) == 40
    assert resolve("dm-gan", "paper", {"synthesis.images": 50}).steps("synthesis", 160) == 5


def test_a_file_extends_a_recipe_and_overrides_win(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: dm-manigan\nloss: {damsm: 7, kl: 3}")
    (tmp_path / "mine.yaml").write_bytes("\ufeffextends: base.yaml\r\nmodel.corrector: none\r\n".encode())
    overrides = parse_overrides(["loss.kl=2", "synthesis.learning_rate=1e-4"])
    settings = resolve(str(tmp_path / "mine.yaml"), "tiny", overrides)
    assert (settings.recipe, settings.loss.damsm, settings.loss.kl) == ("mine", 7, 2)
    assert settings.synthesis.learning_rate == 1e-4
    assert settings.active_phases == ["matching", "synthesis"]


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("loss.damsn=1", "Did you mean loss.damsm"),
        ("batch_size=4", "matching.batch_size or synthesis.batch_size"),
        ("loss.damsm=-1", "loss.damsm=-1"),
        ("loss.damsm=.nan", "finite"),
        ("synthesis.batch_size=1", "greater than or equal to 2"),
        ("synthesis.swapped_captions=0.9", "sum is at most 1"),
        ("model.generator.first_size=48", "first_size is one of 16, 32"),
        ("loss.gan=hing", "no GAN loss 'hing'"),
        ("loss.damsn=0", "Did you mean loss.damsm"),
        ("phases=[matching,synthesis]", "No phase trains the corrector"),
        ("last_phase=editing", "must be one of matching"),
        ("model.generator.modulation=true", "Nothing in dm-manigan reads model.generator.modulation"),
        ("model.generator.reader=memroy", "no reader 'memroy'. Choose from memory"),
        ("model.corrector_scale=2", "reads model.corrector_scale"),
        ("matching.damsm=0", "would learn nothing"),
        ("loss.own.unregistered=1", "Set RAYGAN_PARTS"),
        ("loss.damsm", "KEY=VALUE"),
        ("loss.damsm=[", "YAML"),
    ],
)
def test_a_bad_setting_is_named(word, message):
    with pytest.raises(RayganError, match=message):
        resolve("dm-manigan", "tiny", parse_overrides([word]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("extends: mine.yaml", "extends itself"),
        ("- 1", "not a recipe"),
        ("a: [", "not valid"),
        ("seed: 1", "extend a recipe"),
    ],
)
def test_a_bad_recipe_file_is_explained(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(RayganError, match=message):
        resolve(str(tmp_path / "mine.yaml"), "tiny")


@pytest.mark.parametrize(
    ("recipe", "name"),
    [
        ("swift", "loss.kl"),
        ("swift", "model.generator.condition"),
        ("swift", "correction.discriminator_learning_rate"),
        ("dm-gan", "loss.pixel"),
        ("dm-gan", "loss.margin"),
        ("dm-gan", "loss.penalty_every"),
        ("dm-gan", "model.acm_width"),
        ("dm-gan", "correction.epochs"),
        ("attngan", "model.generator.memory"),
        ("gan-cls", "matching.gamma1"),
        ("gan-cls-capsule", "loss.r1"),
    ],
)
def test_a_setting_that_nothing_reads_is_refused_by_name(tmp_path, recipe, name):
    (tmp_path / "mine.yaml").write_text(f"extends: {recipe}\n{name}: 9")
    for arguments in ((recipe, "tiny", {name: 9}), (str(tmp_path / "mine.yaml"), "tiny")):
        with pytest.raises(RayganError, match=f"Nothing in .* reads {name} "):
            resolve(*arguments)


def test_a_setting_passes_if_it_is_off_or_if_the_command_replaces_its_part(tmp_path):
    assert resolve("swift", "tiny", {"loss.kl": 0}) == resolve("swift", "tiny")
    (tmp_path / "mine.yaml").write_text("extends: dm-manigan\nmodel.corrector_width: 24")
    assert resolve(str(tmp_path / "mine.yaml"), "tiny", {"model.corrector": "none"}).active_phases == [
        "matching",
        "synthesis",
    ]


@pytest.mark.parametrize("recipe", names())
def test_a_printed_recipe_is_the_same_recipe(run_command, tmp_path, recipe):
    (tmp_path / f"{recipe}.yaml").write_text(run_command("recipes", recipe)[1])
    assert resolve(f"{recipe}.yaml", "paper") == resolve(recipe, "paper")


@pytest.mark.parametrize("recipe", ["swift", "dm-manigan"])
def test_a_recipe_that_the_first_release_printed_still_resolves(tmp_path, recipe):
    run = Path(__file__).with_name("released") / f"project/runs/{recipe}/run.json"
    settings = json.loads(run.read_text())["settings"]
    del settings["recipe"], settings["size"]
    (tmp_path / "mine.yaml").write_text(yaml.safe_dump(settings))
    assert len(resolve(str(tmp_path / "mine.yaml"), "tiny").active_phases) == 3


def test_a_sweep_result_for_swifts_first_design_still_trains_that_design(tmp_path):
    (tmp_path / "best.yaml").write_text(
        "extends: swift\nat_tiny_size: {loss.pyramid: 0.1, loss.stillness: 0.5}"
    )
    first = resolve("swift-1", "tiny", {"loss.pyramid": 0.1, "loss.stillness": 0.5})
    assert resolve(str(tmp_path / "best.yaml"), "tiny") == first.changed({"recipe": "best"})


def test_the_docs_explain_every_setting():
    documented = set(re.findall(r"\w+", (Path(__file__).parents[1] / "docs/settings.md").read_text()))
    common = flatten(resolve("dm-manigan", "paper").model_dump())
    # In a new process, since this one remembers the parts that other tests have defined.
    code = "from raygan.recipes.declared import known_defaults; print(*known_defaults())"
    declared = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "magp_power" in declared
    assert {part for name in [*common, *declared] for part in name.split(".")} <= documented
