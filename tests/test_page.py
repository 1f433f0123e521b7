"""The served page, in Chromium."""

import contextlib
import hashlib
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

import raygan
from tests.browser import Unreliable, chromium, listening
from tests.pictures import largest_difference, noise_picture, opened, saved
from tests.serving import app_here
from tests.training import copy_of

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
PHOTO = noise_picture(300, 200)
DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
DRAWING, PREVIEWS = "/v1/images/generations", "/v1/images/previews"


@pytest.fixture(scope="module")
def model(finished_run):
    return raygan.load(finished_run.folder)


@pytest.fixture(scope="module")
def server(finished_run):
    app = Unreliable(app_here(finished_run.folder))
    with listening(app) as app.url:
        yield app


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, server):
    """Opens the page. Afterwards, no script may have failed, and nothing was asked of another site."""

    def open_page(device=DESKTOP, url=server.url):
        page = stack.enter_context(browser.new_context(reduced_motion="reduce", **device)).new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Security Policy" in line.text and problems.append(line.text))
        page.on("request", lambda asked: url in asked.url or problems.append(asked.url))
        page.goto(url)
        return page

    problems = []
    with contextlib.ExitStack() as stack:
        yield open_page
    server.faults.clear()
    assert not problems


def ask(page, caption):
    """Returns the new entry of the history. It is found from the end, so it stays the same one."""
    earlier = page.locator("article").count()
    page.get_by_role("textbox", name="Caption").fill(caption)
    page.keyboard.press("Enter")
    expect(page.locator("article")).to_have_count(earlier + 1)
    return page.locator(f"article:nth-last-of-type({earlier + 1})")


def choose(page, content, name="photo.png"):
    page.get_by_text("Edit a photo").click()
    page.get_by_label("Choose a photo").set_input_files({"name": name, "mimeType": "", "buffer": content})


def download(entry, number=0):
    with entry.page.expect_download() as started:
        entry.get_by_role("link", name="Download").nth(number).click()
    return started.value.suggested_filename, opened(started.value.path().read_bytes())


def changed_in(entry):
    return (np.asarray(download(entry)[1]) != np.asarray(PHOTO)).any(axis=-1)


def test_the_history_keeps_each_picture_with_its_caption_and_seed(visit, model):
    page = visit()
    first = ask(page, "a red <b>zorp</b> bird")
    expect(first.get_by_role("status")).to_contain_text("zorp")
    seed = first.get_by_title("Keep this seed").nth(2)
    number = int(seed.text_content().removeprefix("Seed "))
    seed.click()
    second = ask(page, "a blue bird")
    assert largest_difference(download(second)[1], model.generate("a blue bird", number)[0]) <= 1
    assert largest_difference(download(first, 2)[1], model.generate("a red bird", number)[0]) <= 1
    expect(page.locator("article h2")).to_have_text(["a blue bird", "a red <b>zorp</b> bird"])

    second.get_by_role("img").first.click()
    expect(page.get_by_role("dialog")).to_contain_text(f"a blue bird, seed {number}")
    page.keyboard.press("Escape")
    second.get_by_role("button", name="Delete").click()
    expect(page.locator("article")).to_have_count(1)


def test_a_drawn_picture_is_edited_by_enter_and_strengths_share_a_seed(visit, model):
    page = visit()
    drawn = ask(page, "a red bird")
    picture = download(drawn)[1]
    drawn.get_by_role("button", name="Edit").first.click()
    for strength in (0.5, 2):
        page.get_by_label("Strength").fill(str(strength))
        entry = ask(page, "a blue bird")
        expect(entry).to_contain_text(f"Strength {strength}")
        expected = model.edit(picture, "a blue bird", 0, strength=strength)
        assert largest_difference(download(entry)[1], expected) <= 1
    page.locator("article").nth(1).get_by_role("button", name="Reuse").click()
    expect(page.get_by_label("Strength")).to_have_value("0.5")


def test_only_what_the_mouse_or_the_keyboard_marks_changes(visit):
    page = visit()
    choose(page, saved(PHOTO))
    page.get_by_role("button", name="Mark a region").click()
    for key in ("Space", *["ArrowRight"] * 10, "Space", *["ArrowDown"] * 15):
        page.keyboard.press(key)
    page.get_by_label("Region to edit").click(position={"x": 30, "y": 30})
    both = changed_in(ask(page, "a red bird"))
    page.get_by_role("button", name="Undo").click()
    line = changed_in(ask(page, "a red bird"))
    assert (both ^ line)[20:40, 20:40].mean() > 0.5
    assert line[90:110, 150:225].mean() > 0.5
    line[80:120, 130:245] = False
    assert not line.any()
    page.get_by_role("button", name="Clear").click()
    assert changed_in(ask(page, "a red bird")).mean() > 0.5


def test_on_a_phone_a_finger_marks_and_everything_fits(visit):
    page = visit(PHONE)
    large = PHOTO.resize((1800, 1200))  # Larger than its preview, and so than its mask.
    choose(page, saved(large, compress_level=0), "a-long-name" * 20 + ".png")
    page.get_by_role("button", name="Mark a region").tap()
    box, touch = page.get_by_label("Region to edit").bounding_box(), page.context.new_cdp_session(page)
    for kind, heights in (
        ("touchStart", [0.75]),
        ("touchMove", [0.5]),
        ("touchMove", [0.25]),
        ("touchEnd", []),
    ):
        points = [{"x": box["x"] + box["width"] / 4, "y": box["y"] + box["height"] * y} for y in heights]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    entry = ask(page, "a red bird")
    expect(entry.get_by_role("img", name="a red bird")).to_be_in_viewport(ratio=0.9)
    changed = (np.asarray(download(entry)[1]) != np.asarray(large)).any(axis=-1)
    assert changed[300:900, 400:500].mean() > 0.5
    assert not changed[:, 600:].any()

    assert page.evaluate("document.documentElement.scrollWidth") == 360
    name, remove = (page.locator(part).bounding_box() for part in ("#photo-name", "#remove-photo"))
    assert name["x"] + name["width"] <= remove["x"]
    targets = page.locator("button, a, input, select, textarea, summary").filter(visible=True)
    assert min(targets.evaluate_all("all => all.map(target => target.offsetHeight)")) >= 44


def test_a_photo_shows_upright_and_comes_back_in_its_own_format_under_its_own_name(visit):
    page, exif, names = visit(), Image.Exif(), []
    exif[0x0112] = 6
    for kind, back in (("JPEG", "JPEG"), ("WEBP", "WEBP"), ("TIFF", "PNG"), ("BMP", "PNG")):
        turned = PHOTO if kind == "BMP" else PHOTO.rotate(-90, expand=True)
        choose(page, saved(turned, kind, exif=exif))
        entry = ask(page, "a red bird")
        expect(entry.get_by_alt_text("Before the edit")).to_have_js_property("naturalWidth", 300)
        name, picture = download(entry)
        assert (picture.size, picture.format) == (PHOTO.size, back)
        names.append(name)
    assert len(set(names)) == 4
    assert names[0].startswith("a-red-bird-seed0-strength1-")
    assert names[0].endswith(".jpg")


def test_a_photo_may_be_dropped_or_moved_and_a_bad_one_is_explained(visit, tmp_path):
    page = visit()
    files = page.evaluate_handle("new DataTransfer()")
    files.evaluate("files => files.items.add(new File(['words'], 'notes.png'))")
    expect(page.get_by_role("textbox", name="Caption")).to_be_focused()
    page.dispatch_event("main", "drop", {"dataTransfer": files})
    expect(page.get_by_role("alert")).to_have_text("notes.png: The photo is not in a known image format.")
    page.get_by_role("textbox", name="Caption").fill("a bird")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("Choose a photo first.")

    PHOTO.save(file := tmp_path / "photo.png")
    page.get_by_label("Choose a photo").set_input_files(file)
    expect(page.get_by_alt_text("The photo to edit")).to_be_visible()
    file.unlink()
    assert download(ask(page, "a bird"))[1].size == PHOTO.size


def test_the_page_shows_what_the_model_understands(visit, model):
    page, example = visit(), model.card.examples[1]
    caption, reading = page.get_by_role("textbox", name="Caption"), page.locator("#reading")
    page.get_by_role("button", name=example, exact=True).click()
    expect(page.locator("article").get_by_role("img", name=example)).to_have_count(4)
    caption.fill("a Yelow bird")
    reading.get_by_role("button", name="yellow").click()
    expect(caption).to_have_value("a yellow bird")
    expect(ask(page, "a cat on a sofa").get_by_role("status")).to_contain_text("knows only 'a'")
    caption.fill("")
    page.keyboard.insert_text("bird " * 500)
    expect(reading).to_have_text("A caption has 2,500 characters; the limit is 2,000.")


@pytest.mark.parametrize(("lacks", "submit"), [("edits", "Draw"), ("generates", "Edit the photo")])
def test_the_page_offers_only_what_the_model_does(visit, lacks, submit):
    def without(route):
        listed = route.fetch().json()
        listed["data"][0][lacks] = False
        route.fulfill(json=listed)

    page = visit()
    page.route("**/v1/models", without)
    page.reload()
    expect(page.get_by_role("button", name=submit, exact=True)).to_be_visible()
    expect(page.get_by_role("radio")).to_have_count(0)


def test_a_hung_request_holds_up_nothing_and_can_be_cancelled(visit, server):
    page = visit()
    server.faults |= {DRAWING: "hang", PREVIEWS: "hang"}
    cancelled, waiting = ask(page, "a red bird"), ask(page, "a blue bird")
    choose(page, saved(PHOTO))
    early = ask(page, "a green bird")
    expect(page.get_by_text("Opening the photo")).to_be_visible()
    del server.faults[PREVIEWS]
    expect(early.get_by_role("link")).to_have_count(1)
    expect(waiting.get_by_role("status")).to_have_text("Drawing…")

    with page.expect_event("requestfailed", lambda request: request.url.endswith(DRAWING)):
        cancelled.get_by_role("button", name="Cancel").press("Enter")
    server.faults.clear()
    expect(waiting.get_by_role("link")).to_have_count(4)
    expect(cancelled.get_by_role("status")).to_have_text("Cancelled.")
    page.keyboard.press("Enter")  # The focus has moved to "Try again".
    expect(cancelled.get_by_role("link")).to_have_count(4)


def test_each_failure_of_the_connection_is_named_and_can_be_tried_again(visit, server):
    server.faults["/v1/models"] = "hang"
    page = visit()
    expect(page.get_by_role("alert")).to_have_text("Waiting for the server…")
    server.faults = {DRAWING: "cut"}
    entry = ask(page, "a red bird")
    status, retry = entry.get_by_role("status"), entry.get_by_role("button", name="Try again")
    expect(status).to_have_text("The connection was cut before the whole reply came.")
    server.faults[DRAWING] = "proxy error"
    retry.click()
    expect(status).to_have_text("The server answered with status 502.")
    server.faults.clear()
    page.context.set_offline(True)
    retry.click()
    expect(status).to_have_text("The server cannot be reached.")
    page.context.set_offline(False)
    retry.click()
    expect(entry.get_by_role("link")).to_have_count(4)


def test_it_asks_for_a_key_and_lists_the_words_of_a_model_without_examples(visit, finished_run, tmp_path):
    file = copy_of(finished_run, tmp_path / "run") / "model/model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"examples": []}))
    with listening(app_here(file.parent, hashlib.sha256("sésame".encode()).digest())) as url:
        page = visit(url=url)
        expect(page.get_by_role("alert")).to_have_text("This server needs a key.")
        page.keyboard.insert_text("“sésame”")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("That key is wrong. It has an unusual character")
        page.keyboard.insert_text("sésame")
        page.keyboard.press("Enter")
        caption = page.get_by_role("textbox", name="Caption")
        expect(caption).to_be_focused()
        page.get_by_label("Find a word").fill("Yel")
        page.locator("#words").get_by_role("button").click()
        expect(caption).to_have_value("yellow")
        expect(ask(page, "a yellow bird").get_by_role("link")).to_have_count(4)
