"""What photos keep and lose on their way into a store, or through an edit."""

import base64
import io
import json
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps, PngImagePlugin

import raygan
from raygan.data.prepare import prepare
from raygan.data.records import Record
from raygan.data.store import Store
from tests.pictures import largest_difference, noise_picture, opened, saved
from tests.serving import api_here

GREY = np.arange(24 * 32).reshape(24, 32) % 256
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SECRET = b"Jane Doe"


def records(*images, split="train"):
    return [Record(f"photo {n}", split, image, ["a bird"]) for n, image in enumerate(images)]


def grey_file(values, kind, image_format="TIFF", **options):
    return saved(Image.fromarray(values.astype(kind)), image_format, **options)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def deep_png(samples, *chunks):
    height, width, channels = samples.shape
    rows = samples.astype(">u2").view(np.uint8).reshape(height, -1)
    filtered = np.hstack([np.full((height, 1), 2), np.diff(rows, axis=0, prepend=np.uint8(0))])
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    data = zlib.compress(filtered.astype(np.uint8).tobytes())
    parts = [(b"IHDR", header), *chunks, (b"IDAT", data), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*part) for part in parts)


def samples_in(png):
    """Of an unfiltered 16-bit PNG."""
    width, height, bits = struct.unpack(">IIB", png[16:25])
    assert bits == 16
    data, start = b"", 8
    while start < len(png):
        size, kind = struct.unpack(">I4s", png[start : start + 8])
        data += png[start + 8 : start + 8 + size] * (kind == b"IDAT")
        start += size + 12
    rows = np.frombuffer(zlib.decompress(data), np.uint8).reshape(height, -1)
    assert not rows[:, 0].any()
    return rows[:, 1:].copy().view(">u2").reshape(height, width, -1)


def tiff(data, bits, channels=1, *, order="<", deflate=False, sample_format=1, **more):
    """Of GREY's size, in kinds that Pillow cannot write."""
    data = zlib.compress(data) if deflate else data
    tags = {256: 32, 257: 24, 258: bits, 259: 8 if deflate else 1, 262: 2 if channels == 3 else 1, 273: 8}
    tags |= {277: channels, 279: len(data), 339: sample_format}
    tags |= {{"orientation": 274, "planar": 284, "photometric": 262}[name]: more[name] for name in more}
    entries = b"".join(struct.pack(f"{order}HHIHH", tag, 3, 1, tags[tag], 0) for tag in sorted(tags))
    start = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HI", 42, 8 + len(data))
    return start + data + struct.pack(f"{order}H", len(tags)) + entries + bytes(4)


def twelve_bits(values):
    return int("".join(f"{value:012b}" for value in values.flat), 2).to_bytes(values.size * 3 // 2)


RANGES = {
    "floats to 1": grey_file(GREY / 255, np.float32),
    "floats to 1, overshooting": grey_file(np.where(GREY == 255, 1.02, GREY / 255), np.float32),
    "floats to 1 in a PFM": grey_file(GREY / 255, np.float32, "PPM"),
    "floats to 255": grey_file(GREY, np.float32),
    "floats to 65535": grey_file(GREY * 257, np.float32),
    "8 bits in 16": grey_file(GREY, np.uint16, "PNG"),
    "8 bits in 32": grey_file(GREY, np.int32),
    "16 bits in 32": grey_file(GREY * 257, np.int32),
    "31 bits": grey_file(GREY * (2**31 - 1) // 255, np.int32),
    "32 bits": tiff((GREY * (2**32 - 1) // 255).astype("<u4").tobytes(), 32),
    "15 bits": tiff((GREY * 32767 // 255).astype("<i2").tobytes(), 16, sample_format=2),
    "12 bits": tiff(twelve_bits(GREY * 4095 // 255), 12),
    "12 bits in a PGM": b"P5 32 24 4095\n" + (GREY * 4095 // 255).astype(">u2").tobytes(),
    "white is zero": tiff((65535 - GREY * 257).astype("<u2").tobytes(), 16, photometric=0),
    "8 bits in 16, in colour": deep_png(np.dstack([GREY] * 3)),
}
UNCLEAR = {
    "12 bits in 16": (grey_file(GREY * 16, np.uint16, "PNG"), "which is white"),
    "12 bits in 16, in colour": (deep_png(np.dstack([GREY * 16] * 3)), "which is white"),
    "floats from -1": (grey_file(GREY / 127.5 - 1, np.float32), "which is white"),
    "floats to 5": (grey_file(GREY / 51, np.float32), "which is white"),
    "20 bits": (grey_file(GREY * 4096, np.int32), "which is white"),
    "NaN": (grey_file(np.where(GREY, 0.5, np.nan), np.float32), "NaN"),
    "colour floats": (tiff(bytes(GREY.size * 12), 32, 3, sample_format=3), "colour in floats"),
    "colour planes": (tiff(bytes(GREY.size * 6), 16, 3, planar=2), "colour planes"),
}


@pytest.mark.parametrize("kind", RANGES)
def test_any_range_of_values_is_stored_as_it_looks(tmp_path, kind):
    stored = opened(prepare(records(RANGES[kind]), tmp_path).split("train")[0].image)
    assert largest_difference(stored, np.dstack([GREY] * 3)) == 0


@pytest.mark.parametrize("kind", UNCLEAR)
def test_an_unclear_range_is_skipped_with_its_reason(tmp_path, kind):
    content, cause = UNCLEAR[kind]
    (reason,) = prepare(records(content, saved(noise_picture(8, 8))), tmp_path).manifest.skipped
    assert cause in reason


def test_an_edit_reads_floats_and_refuses_an_unclear_range(finished_run):
    model = raygan.load(finished_run.folder)
    edited = model.edit(opened(RANGES["floats to 1"]), "a bird", strength=0)
    assert largest_difference(edited, np.dstack([GREY] * 3)) == 0
    edited.thumbnail((16, 16))
    assert largest_difference(model.edit(edited, "a bird", strength=0), edited) == 0
    with pytest.raises(raygan.RayganError, match=r"The photo is .* which is white"):
        model.edit(opened(UNCLEAR["floats to 5"][0]), "a bird")


@pytest.mark.parametrize("size", [(40, 30), (800, 780)])
def test_copies_in_other_formats_share_a_split(tmp_path, size):
    images = []
    for number in range(10):
        exif = Image.Exif()
        exif[0x0112] = 6 if number % 4 else 1
        jpeg = saved(noise_picture(8 + number, 8).resize(size), "JPEG", exif=exif)
        images += [jpeg, saved(ImageOps.exif_transpose(opened(jpeg)), "PNG"), saved(opened(jpeg), "BMP")]
    store = prepare(records(*images, split=None), tmp_path)
    splits = {name: split for split in store.splits for name in store.split(split).column("name")}
    assert len(store.splits) == 3
    assert all(splits[f"photo {n}"] == splits[f"photo {n - n % 3}"] for n in range(30))


def tagged(picture, image_format, **options):
    exif, texts = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x013B] = SECRET.decode()
    exif.get_ifd(0x8825)[2] = (48.0, 51.0, 30.0)
    texts.add_text("Author", SECRET.decode())
    texts.add(b"prIv", SECRET, after_idat=True)
    notes = {"exif": exif, "xmp": SECRET, "comment": SECRET, "pnginfo": texts}
    content = saved(picture, image_format, icc_profile=PROFILE, **notes, **options)
    if image_format == "JPEG":  # IPTC, and a comment behind the last scan.
        iptc, comment = (
            marker + (len(SECRET) + 2).to_bytes(2) + SECRET for marker in (b"\xff\xed", b"\xff\xfe")
        )
        content = content[:2] + iptc + content[2:-2] + comment + content[-2:]
    return content.replace(b"P6\n", b"P6\n#" + SECRET + b"\n", image_format == "PPM") + SECRET


@pytest.mark.parametrize(
    ("image_format", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True, "restart_marker_blocks": 1}),
        ("JPEG", {"keep_rgb": True}),
        ("MPO", {"save_all": True, "append_images": [noise_picture(9, 9)]}),
        ("PNG", {}),
        ("WEBP", {}),
        ("WEBP", {"lossless": True}),
        ("AVIF", {}),
        ("TIFF", {}),
        ("BMP", {}),
        ("PPM", {}),
    ],
)
def test_a_store_holds_the_same_pixels_and_no_metadata(tmp_path, image_format, options):
    content = tagged(noise_picture(41, 30), image_format, **options)
    stored = prepare(records(content), tmp_path).split("train")[0].image
    assert not any(SECRET in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    assert not opened(stored).getexif()
    assert largest_difference(opened(stored), opened(content)) == 0
    if image_format in ("JPEG", "MPO", "PNG", "WEBP"):
        assert len(stored) < len(content)
        assert opened(stored).info["icc_profile"] == PROFILE


@given(st.integers(0, 15), st.binary(max_size=40), st.binary(max_size=40))
def test_no_segment_or_trailer_of_a_jpeg_is_stored(tmp_path_factory, number, body, trailer):
    plain = saved(noise_picture(16, 16), "JPEG")
    segment = bytes([0xFF, 0xE0 + number]) + (len(body) + 10).to_bytes(2) + SECRET + body
    store = prepare(records(plain[:20] + segment + plain[20:] + trailer), tmp_path_factory.mktemp("store"))
    assert store.split("train")[0].image == plain


def test_the_photo_side_is_chosen_and_recorded(run_command, tmp_path):
    (tmp_path / "in").mkdir()
    for name, size in {"large": (1400, 700), "small": (400, 500)}.items():
        Image.new("RGB", size).save(tmp_path / f"in/{name}.png")
        (tmp_path / f"in/{name}.txt").write_text("a bird")
    assert run_command("prepare", "in", "wide", "--photo-side", 608)[0] == 0
    assert run_command("prepare", "in", "usual")[0] == 0
    wide, usual = Store("wide"), Store("usual")
    assert [opened(record.image).size for record in wide.split("train")] == [(1216, 608), (400, 500)]
    assert (wide.photo_side, wide.shrunk_photos, usual.photo_side, usual.shrunk_photos) == (608, 1, 384, 2)
    assert wide.fingerprint != usual.fingerprint
    assert "384 px, not 608" in run_command("prepare", "in", "usual", "--photo-side", 608)[2]

    manifest = json.loads((tmp_path / "usual/manifest.json").read_text())
    del manifest["photo_side"], manifest["shrunk_photos"]
    (tmp_path / "usual/manifest.json").write_text(json.dumps(manifest))
    assert (Store("usual").photo_side, Store("usual").shrunk_photos) == (384, 2)


@pytest.fixture
def edit_right_half(run_command, finished_run, tmp_path):
    def edit(content, out):
        (tmp_path / "photo").write_bytes(content)
        width, height = ImageOps.exif_transpose(opened(content)).size
        Image.fromarray(np.tile(np.arange(width) >= 16, (height, 1))).save(tmp_path / "mask.png")
        status, _, errors = run_command(
            "edit", finished_run.folder, "photo", "a bird", "--mask", "mask.png", "--out", out
        )
        assert status == 0, errors
        return (tmp_path / out).read_bytes()

    return edit


@pytest.mark.parametrize("out", ["a.png", "a.webp"])
def test_masked_pixels_stay_exact_even_where_transparent(edit_right_half, out):
    pixels = np.dstack([noise_picture(32, 24), GREY % 3 * 127]).astype(np.uint8)
    edited = np.asarray(opened(edit_right_half(saved(Image.fromarray(pixels)), out)))
    assert np.array_equal(edited[:, :16], pixels[:, :16])
    assert not np.array_equal(edited, pixels)


DEEP = np.random.default_rng(0).integers(2**16, size=(24, 32, 4))
RGB = DEEP[..., :3]
CLEAR_CORNER = np.dstack([RGB, (np.arange(GREY.size).reshape(GREY.shape) > 0) * 65535])
DEEP_FILES = {
    "grey": (deep_png(DEEP[..., :1]), DEEP[..., [0, 0, 0]]),
    "grey with alpha": (deep_png(DEEP[..., :2]), DEEP[..., [0, 0, 0, 1]]),
    "RGB": (deep_png(RGB), RGB),
    "RGBA": (deep_png(DEEP), DEEP),
    "one clear colour": (deep_png(RGB, (b"tRNS", RGB[0, 0].astype(">u2").tobytes())), CLEAR_CORNER),
    "TIFF": (tiff(RGB.astype("<u2").tobytes(), 16, 3), RGB),
    "TIFF, turned": (tiff(RGB.astype(">u2").tobytes(), 16, 3, order=">", orientation=3), RGB[::-1, ::-1]),
    "TIFF, compressed": (tiff(RGB.astype(">u2").tobytes(), 16, 3, order=">", deflate=True), RGB),
}


@pytest.mark.parametrize("kind", DEEP_FILES)
def test_sixteen_bits_come_back(edit_right_half, kind):
    content, samples = DEEP_FILES[kind]
    edited = edit_right_half(content, "a.png")
    assert np.array_equal(samples_in(edited)[:, :16], samples[:, :16])
    # The change is as large as to the same photo in 8 bits.
    shallow = edit_right_half(saved(Image.fromarray((samples >> 8).astype(np.uint8))), "a.png")
    assert (
        largest_difference(opened(edited), opened(shallow))
        <= 1
        < largest_difference(opened(edited), samples >> 8)
    )


def test_the_server_reads_and_returns_the_same_depths(finished_run):
    http, fields = api_here(finished_run.folder), {"prompt": "a bird", "strength": 0}
    floats, deep, unclear = (
        http.post("/v1/images/edits", files={"image": content}, data=fields).json()
        for content in (RANGES["floats to 1"], deep_png(RGB), UNCLEAR["12 bits in 16"][0])
    )
    assert largest_difference(opened(base64.b64decode(floats["data"][0]["b64_json"])), GREY[..., None]) == 0
    assert np.array_equal(samples_in(base64.b64decode(deep["data"][0]["b64_json"])), RGB)
    assert "which is white" in unclear["error"]["message"]


def test_a_phones_heic_is_read_upright_through_every_door(tmp_path, edit_right_half, finished_run):
    upright = Image.fromarray(np.uint8(np.dstack([np.indices((24, 32))[0] * 10] * 3)))
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[0x0112], exif[0x013B] = 6, SECRET.decode()
    sideways = pillow_heif.from_pillow(upright.transpose(Image.Transpose.ROTATE_90))
    sideways.save(buffer, quality=-1, exif=exif.tobytes())
    heic = buffer.getvalue()

    store = prepare(records(heic, heic[:-100]), tmp_path / "store")
    assert [skipped["name"] for skipped in store.skipped()] == ["photo 1"]
    answer = api_here(finished_run.folder).post(
        "/v1/images/edits", files={"image": heic}, data={"prompt": "a bird", "strength": 0}
    )
    served = base64.b64decode(answer.json()["data"][0]["b64_json"])
    for content in (store.split("train")[0].image, edit_right_half(heic, "a.png"), served):
        assert SECRET not in content
        assert largest_difference(np.asarray(opened(content))[:, :16], np.asarray(upright)[:, :16]) <= 3
