"""What the HTTP API accepts and refuses. Ray is not started."""

import base64
import hashlib
import os
import struct
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import raygan
from raygan import RayganError
from raygan.data import photos
from raygan.inference.requests import PictureRequest
from raygan.serve import app
from raygan.serve.options import Options
from raygan.serve.replicas import GeneratorReplica
from tests.pictures import largest_difference, noise_picture, opened, saved, turned_by_exif
from tests.processes import ROOT
from tests.serving import api_here, pictures_in, replica_here, served_here
from tests.training import copy_of, train_here

PHOTO = noise_picture(90, 50)


@pytest.fixture(scope="module")
def http(finished_run):
    return api_here(finished_run.folder)


@pytest.fixture(scope="module")
def client(finished_run):
    return served_here(finished_run.folder)


def refusal(response):
    error = response.json()["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return response.status_code, error["message"]


def claiming(width, height):
    """A small PNG whose header claims this size."""
    content = saved(PHOTO)
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


def test_a_reply_has_its_seeds_and_the_unknown_words(client, finished_run):
    reply = client.images.generate(model="dall-e-2", prompt="a zorp red bird", n=2, quality="standard")
    first, second = (item.seed for item in reply.data)
    assert (second, reply.unknown_words) == (first + 1, ["zorp"])
    assert (
        largest_difference(
            pictures_in(reply)[1], raygan.load(finished_run.folder).generate("a red bird", second)[0]
        )
        <= 1
    )
    assert client.images.generate(prompt="a bird").data[0].seed != first


def test_an_edit_takes_a_strength_and_openais_transparent_mask(client, finished_run):
    painted, cut_out = Image.new("L", PHOTO.size), PHOTO.convert("RGBA")
    painted.paste(255, (0, 0, 40, 30))
    cut_out.paste((0, 0, 0, 0), (0, 0, 40, 30))
    expected = raygan.load(finished_run.folder).edit(PHOTO, "a red bird", 1, strength=0.5, mask=painted)
    for mask in (painted, painted.convert("RGBA"), cut_out):
        extra = {"seed": 1, "strength": 0.5}
        reply = client.images.edit(
            image=saved(PHOTO), mask=saved(mask), prompt="a red bird", extra_body=extra
        )
        assert largest_difference(pictures_in(reply)[0], expected) <= 1 < largest_difference(PHOTO, expected)


@pytest.mark.parametrize(
    "mask",
    [Image.new("RGBA", PHOTO.size, "white"), Image.new("LA", PHOTO.size, (0, 255)), PHOTO.convert("RGBA")],
)
def test_an_opaque_mask_edits_nothing(client, mask):
    reply = client.images.edit(image=saved(PHOTO), mask=saved(mask), prompt="a red bird")
    assert largest_difference(*pictures_in(reply), PHOTO) == 0


def test_an_edit_in_json_equals_one_in_a_form(client):
    def reference(picture):
        return {"image_url": f"data:image/png;base64,{base64.b64encode(saved(picture)).decode()}"}

    mask, seed = Image.linear_gradient("L").resize(PHOTO.size), {"seed": 1}
    in_form = client.images.edit(image=saved(PHOTO), mask=saved(mask), prompt="a bird", extra_body=seed)
    in_json = client.images.edit(
        images=[reference(PHOTO)], prompt="a bird", extra_body=seed | {"mask": reference(mask)}
    )
    assert in_json.data == in_form.data


@pytest.mark.parametrize(
    ("images", "cause"),
    [
        ([], "at least 1"),
        ([{"image_url": "data:image/png;base64,AAAA"}] * 2, "at most 1"),
        ([{"image_url": "http://localhost/photo.png"}], "must be a data URL"),
        ([{"file_id": "file-1"}], "must be a data URL"),
        ([{"image_url": "data:image/png;base64,A"}], "not valid base64"),
        ([{"image_url": "data:image/png;base64,AAAA"}], "not in a known image format"),
    ],
)
def test_a_bad_edit_in_json_is_refused(http, images, cause):
    status, message = refusal(http.post("/v1/images/edits", json={"prompt": "a bird", "images": images}))
    assert status == 400
    assert cause in message


def test_a_model_is_retrieved_by_its_name(client):
    assert client.models.retrieve("run") == client.models.list().data[0]
    with pytest.raises(openai.NotFoundError, match="This server has run"):
        client.models.retrieve("other")


@pytest.mark.parametrize("image_format", ["jpeg", "webp"])
def test_output_compression_trades_quality_for_size(client, image_format):
    options = {"prompt": "a bird", "output_format": image_format, "extra_body": {"strength": 0}}
    low, high = (
        client.images.edit(image=saved(PHOTO), output_compression=each, **options) for each in (0, 100)
    )
    assert len(low.data[0].b64_json) < len(high.data[0].b64_json) / 2
    assert largest_difference(*pictures_in(high), PHOTO) <= (0 if image_format == "webp" else 5)


def test_a_size_of_another_shape_holds_the_whole_picture_unsqueezed(client):
    square, wide = (
        pictures_in(client.images.generate(prompt="a bird", size=size, extra_body={"seed": 0}))[0]
        for size in ("1024x1024", "1536x1024")
    )
    assert wide.size == (1536, 1024)
    assert largest_difference(wide.crop((256, 0, 1280, 1024)), square) == 0
    reply = client.images.edit(image=saved(PHOTO), prompt="a bird", size="1024x1536")
    assert (pictures_in(reply)[0].size, reply.size) == ((1024, 1536), "1024x1536")


@pytest.mark.parametrize(
    ("image_format", "own_format"), [("JPEG", "jpeg"), ("WEBP", "webp"), ("TIFF", "png"), ("PNG", "png")]
)
def test_a_preview_is_upright_and_small(http, image_format, own_format):
    stored, exif = Image.linear_gradient("L").resize((100, 2000)).convert("RGB"), Image.Exif()
    exif[0x0112] = 6
    reply = http.post("/v1/images/previews", files={"image": saved(stored, image_format, exif=exif)}).json()
    preview = opened(base64.b64decode(reply["b64_json"]))
    assert (reply["size"], reply["own_format"], preview.size) == ("2000x100", own_format, (1600, 80))
    assert np.asarray(preview)[:, 0].min() > 240  # The bottom is now on the left.
    assert not preview.getexif()


def test_openais_sizes_and_formats(client):
    (picture,) = pictures_in(client.images.generate(prompt="a bird", size="256x256", output_format="webp"))
    assert (picture.size, picture.format) == ((256, 256), "WEBP")


@pytest.mark.parametrize(
    "content",
    [
        turned_by_exif(PHOTO),
        saved(PHOTO.convert("L"), "JPEG"),
        saved(PHOTO.convert("CMYK"), "JPEG"),
        saved(PHOTO.convert("LA")),
        saved(PHOTO.convert("P"), "GIF"),
        saved(PHOTO, "WEBP"),
    ],
    ids=["turned", "grey", "CMYK", "alpha", "palette", "WebP"],
)
def test_an_edit_is_pythons_at_the_photos_own_size(client, finished_run, tmp_path, content):
    (tmp_path / "photo").write_bytes(content)
    reply = client.images.edit(image=[content], prompt="a bird", extra_body={"seed": 1})
    assert (pictures_in(reply)[0].size, reply.size) == ((90, 50), "90x50")
    assert (
        largest_difference(
            *pictures_in(reply), raygan.load(finished_run.folder).edit(tmp_path / "photo", "a bird", 1)
        )
        == 0
    )


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ({}, 400, "prompt: Field required"),
        ({"prompt": " "}, 400, "empty"),
        ({"prompt": "zorp"}, 400, "knows no word"),
        ({"prompt": "a " * 1500}, 400, "limit is 2,000"),
        ({"prompt": "a " * 50_000}, 413, "over the limit"),
        ({"prompt": "a bird", "n": 17}, 400, "less than or equal to 16"),
        ({"prompt": "a bird", "seed": -1}, 400, "seed"),
        ({"prompt": "a bird", "size": "100x200"}, 400, "one of auto, 64x64, 256x256"),
        ({"prompt": "a bird", "response_format": "url"}, 400, "b64_json"),
        ({"prompt": "a bird", "stream": True}, 400, "stream"),
        ({"prompt": "a bird", "box": [0, 0, 1, 1]}, 400, "takes no box"),
    ],
)
def test_a_bad_generation_is_refused(http, body, status, cause):
    answered, message = refusal(http.post("/v1/images/generations", json=body))
    assert answered == status
    assert cause in message


@pytest.mark.parametrize(
    ("files", "fields", "cause"),
    [
        ({"other": b""}, {}, "exactly one file"),
        ({"image": b"text"}, {}, "not in a known image format"),
        ({"image": b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n"}, {}, "not in a known image format"),
        ({"image": saved(PHOTO)[:200]}, {}, "cut short"),
        ({"image": claiming(9000, 9000)}, {}, "over the limit"),
        ({"image": claiming(60_000, 60_000)}, {}, "over the limit"),
        ({"image": claiming(5000, 5000)}, {"n": "4"}, "together would be over"),
        ({"image": claiming(20_000, 10)}, {"output_format": "webp"}, "Choose PNG"),
        ({"image": saved(PHOTO), "mask": saved(noise_picture(9, 9))}, {}, "mask is 9x9"),
        ({"image": saved(PHOTO), "mask": b"words"}, {}, "mask is not in a known"),
        ({"image": saved(PHOTO)}, {"mask": "white"}, "mask: send one file"),
        ({"image": saved(PHOTO)}, {"strength": "nan"}, "strength"),
        ({"image": saved(PHOTO)}, {"size": "50x90"}, "one of auto, 90x50"),
    ],
)
def test_a_bad_edit_is_refused(http, files, fields, cause):
    status, message = refusal(http.post("/v1/images/edits", files=files, data={"prompt": "a bird"} | fields))
    assert status == 400
    assert cause in message


def test_a_long_body_is_refused_even_if_it_does_not_announce_its_length(http):
    assert refusal(http.post("/v1/images/generations", content=(b" " * 1024 for _ in range(100))))[0] == 413


@given(
    st.binary(max_size=60),
    st.sampled_from(["application/json", "multipart/form-data; boundary=a", "multipart/form-data"]),
)
def test_junk_is_never_the_servers_fault(http, body, kind):
    for path in ("generations", "edits", "previews"):
        assert (
            refusal(http.post(f"/v1/images/{path}", content=body, headers={"content-type": kind}))[0] == 400
        )


def test_a_failing_request_does_not_fail_its_batch_mates(finished_run):
    good, bad = [PictureRequest([1], 0)], [PictureRequest([10**6], 0)]
    first, failure, last = replica_here(GeneratorReplica, finished_run.folder)._draw_each([good, bad, good])
    assert isinstance(failure, IndexError)
    assert largest_difference(first[0], last[0]) == 0


def test_a_model_says_what_it_cannot_do(store, tmp_path):
    folder = train_here(store, tmp_path, {"max_steps": 1}, "gan-cls").folder
    client = served_here(folder)
    with pytest.raises(openai.BadRequestError, match="cannot edit"):
        client.images.edit(image=saved(PHOTO), prompt="a bird")
    assert [(model.generates, model.edits) for model in client.models.list()] == [(True, False)]
    with pytest.raises(RayganError, match="cannot edit"):
        app({"model": str(folder), "editor": str(folder)})


def test_a_key_guards_every_call_but_not_the_page(finished_run):
    http = api_here(finished_run.folder, hashlib.sha256(b"open").digest())
    for method, path in [
        *(("GET", path) for path in ("models", "models/run", "captions/edits")),
        *(
            ("POST", path)
            for path in ("images/generations", "images/edits", "images/previews", "captions/edits")
        ),
    ]:
        for headers in ({}, {"Authorization": "Bearer shut"}, {"Authorization": "open"}):
            assert refusal(http.request(method, f"/v1/{path}", headers=headers))[0] == 401
    assert http.get("/v1/models", headers={"Authorization": "Bearer open"}).status_code == 200
    assert "<title>raygan" in http.get("/").text


def test_a_key_may_have_any_characters(finished_run):
    key = "“voilà".encode()  # Its last byte is a space in Latin-1.
    http = api_here(finished_run.folder, hashlib.sha256(key).digest())
    assert http.get("/v1/models", headers={"Authorization": b"Bearer " + key}).status_code == 200


def test_a_key_is_enough_behind_any_name(finished_run):
    http = api_here(finished_run.folder, hashlib.sha256(b"open").digest())
    headers = {"Authorization": "Bearer open", "Host": "birds.example", "Origin": "https://app.example"}
    assert http.post("/v1/images/generations", json={"prompt": "a bird"}, headers=headers).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status", "cause"),
    [
        ({"Origin": "https://other.example"}, 403, "from https://other.example"),
        ({"Origin": "null"}, 403, "no web page but its own"),
        ({"Host": "localhost:8000", "Origin": "http://localhost:3000"}, 403, "no web page but its own"),
        ({"Host": "other.example:8000", "Origin": "http://other.example:8000"}, 403, "not at other.example"),
        ({"Host": "localhost.example"}, 403, "not at localhost.example"),
        ({"Host": "127.0.0.1.example"}, 403, "not at 127.0.0.1.example"),
        ({"Host": "[::1"}, 403, "only at localhost"),
        ({"Content-Type": "Text/Plain;charset=UTF-8"}, 415, "application/json"),
    ],
)
def test_without_a_key_other_sites_are_refused(http, headers, status, cause):
    for response in (
        http.post("/v1/images/generations", json={"prompt": "a bird"}, headers=headers),
        http.post("/v1/images/edits", files={"image": saved(PHOTO)}, data={"prompt": "a"}, headers=headers),
        http.get("/v1/models", headers=headers),
    ):
        assert response.status_code == status
        assert cause in refusal(response)[1]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "127.0.0.1:8000", "Content-Type": "application/x-www-form-urlencoded"},
        {"Host": "127.0.0.1:8000", "Origin": "http://127.0.0.1:8000"},
        {"Host": "LocalHost:9000", "Origin": "http://localhost:9000"},
        {"Host": "[::1]:8000", "Origin": "http://[::1]:8000"},
    ],
    ids=["curl -d", "its page", "a tunnel", "IPv6"],
)
def test_without_a_key_the_users_own_clients_are_answered(http, headers):
    assert http.post("/v1/images/generations", json={"prompt": "a bird"}, headers=headers).status_code == 200


def test_every_seed_of_a_reply_is_accepted_again_and_emoji_are_reported(client):
    reply = client.images.generate(prompt="a 🔥 bird", n=2, extra_body={"seed": 2**32 - 1})
    again = client.images.generate(prompt="a bird", extra_body={"seed": reply.data[1].seed})
    assert largest_difference(pictures_in(reply)[1], *pictures_in(again)) <= 1
    assert reply.unknown_words == ["🔥"]


@pytest.mark.parametrize("large", ["image", "mask"])
def test_uploads_that_together_are_over_the_pixel_limit_are_decoded_in_turn(finished_run, monkeypatch, large):
    def slowly(content):
        decoding.append(content)
        counts.append(len(decoding))
        time.sleep(0.1)
        decoding.pop()
        return open_photo(content)

    def ask(_):
        files = {"image": saved(PHOTO)} | {large: claiming(7000, 7000)}
        return refusal(http.post("/v1/images/edits", files=files, data={"prompt": "a bird"}))[1]

    decoding, counts, open_photo = [], [], photos.open_photo
    monkeypatch.setattr(photos, "open_photo", slowly)
    with api_here(finished_run.folder) as http, ThreadPoolExecutor(3) as pool:
        assert all("cut short" in message for message in pool.map(ask, range(3)))
    assert max(counts) == 1


def test_the_model_is_the_argument_or_the_variable_or_the_latest_run(finished_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(RayganError, match="raygan demo"):
        app({})
    for age, name in enumerate("bac"):
        os.utime(copy_of(finished_run, tmp_path / "runs" / name) / "model/model.safetensors", (0, 100 - age))
    assert Options().chosen_model() == "runs/b"
    monkeypatch.setenv("RAYGAN_MODEL", "runs/c")
    assert (Options().chosen_model(), Options(model="runs/a").chosen_model()) == ("runs/c", "runs/a")
    with pytest.raises(RayganError, match="Bad argument modle"):
        app({"modle": "runs/a"})


def test_the_cluster_config_is_valid_and_refuses_to_start_without_a_key():
    from ray.serve.schema import ServeDeploySchema

    (application,) = ServeDeploySchema.model_validate(
        yaml.safe_load((ROOT / "serve.yaml").read_text())
    ).applications
    with pytest.raises(RayganError, match="A key is required"):
        app(application.args | {"key_file": None})
