import json
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.server.launch import PATIENCE, data_url, grainy, png, user

PHOTO = grainy(0)
TEXT = "😀 <img src=x onerror=alert(1)> A cat sits on a red bus."


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")):
        pytest.skip("there is no Chromium on the PATH")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"], timeout=1000 * PATIENCE)


@pytest.fixture
def visit(browser):
    """Opens the page. It may raise no error, and ask no other host for anything."""
    faults = []

    def page_of(server, **device):
        page = browser.new_page(**device)
        page.set_default_timeout(1000 * PATIENCE)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda sent: sent.url.startswith((server.url, "data:")) or faults.append(sent.url))
        page.goto(server.url)
        return page

    yield page_of
    for context in browser.contexts:
        context.close()
    assert not faults


def drop(page, content):
    script = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "photo.png", { type: "image/png" }));
        document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
    }"""
    page.evaluate(script, list(content))
    expect(page.locator("#photo")).to_have_attribute("src", data_url(content))


def test_a_dropped_photo_gets_both_answers_side_by_side(server, visit):
    page = visit(server)
    page.get_by_role("button", name="Ask").click()
    expect(page.get_by_role("alert")).to_have_text("Choose a photo first.")
    drop(page, png(PHOTO))
    page.get_by_role("button", name="Ask").click()
    for method in ("plain", "grounded"):
        expect(page.locator(f"#{method} .risk")).to_be_visible()
        reply = server.chat([user(page.input_value("#prompt"), PHOTO)], extra={"method": method})
        assert page.text_content(f"#{method} .text") == reply.choices[0].message.content
    left, right = (page.locator(name).bounding_box() for name in ("#plain", "#grounded"))
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]

    drop(page, b"not a photo")
    page.get_by_role("button", name="Ask").click()
    expect(page.locator("#grounded .error")).to_contain_text("cannot read the image")


def test_the_keyboard_alone_unlocks_chooses_checks_and_points(locked, visit):
    page = visit(locked)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    expect(page.get_by_role("alert")).to_contain_text("needs an API key")
    press("Tab", *"sesame", "Tab")
    press("Enter")
    expect(page.locator("#unlock")).to_be_hidden()
    with page.expect_file_chooser() as chooser:
        press("Tab", "Enter")
    chooser.value.set_files({"name": "photo.png", "mimeType": "image/png", "buffer": png(PHOTO)})
    expect(page.locator("#photo")).to_be_visible()
    press("Tab", "Tab", "Tab", "Tab")
    page.keyboard.insert_text(TEXT)
    with page.expect_response("**/v1/check") as response:
        press("Tab", "Enter")
    expect(page.locator("#checked .text")).to_have_text(TEXT)
    assert page.locator("#checked img").count() == 0
    marks = page.locator("#checked mark").all_text_contents()
    press(*["Tab"] * (marks.index("cat") + 1))
    (cat,) = (claim for claim in response.value.json()["claims"] if claim["text"] == "cat")
    expect(page.locator("#verdict")).to_contain_text("cat (object)")
    assert int(re.search(r"(\d+)%", page.text_content("#verdict"))[1]) == pytest.approx(100 * cat["risk"], abs=0.51)


def test_on_a_phone_a_tap_shows_the_box_and_nothing_overflows(server, visit):
    page = visit(server, viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True)
    # A random detector's boxes have no area to speak of, so this record is written by hand.
    claim = {"text": "cup", "start": 2, "end": 5, "kind": "object", "risk": 0.04, "supported": True}
    removal = {"text": "<b>A cat.</b>", "because": "cat", "risk": 0.9}
    record = {"text": "A cup. " + "z" * 300, "risk": 0.04, "seconds": 1, "removed": [removal]}
    record["claims"] = [claim | {"box": [150, 100, 450, 200]}]
    page.route("**/v1/check", lambda route: route.fulfill(body=json.dumps(record)))
    page.get_by_role("button", name="Use the sample").tap()
    expect(page.locator("#photo")).to_be_visible()
    page.fill("#text", record["text"])
    page.get_by_role("button", name="Check").tap()
    page.locator("#checked mark").tap()
    expect(page.locator("#box")).to_be_in_viewport(ratio=0.99)
    expect(page.locator("#checked del")).to_have_text(removal["text"])
    photo, box = (page.locator(name).bounding_box() for name in ("#photo", "#box"))
    shown = [box["x"] - photo["x"], box["y"] - photo["y"], box["width"], box["height"]]
    assert [600 * side / photo["width"] for side in shown] == pytest.approx([150, 100, 300, 100], abs=2)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
