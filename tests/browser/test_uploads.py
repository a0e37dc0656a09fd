import json

import pytest
from playwright.sync_api import expect

from ctxgc.imports.uploads import import_next_upload
from ctxgc.models import Upload
from tests.build import assistant, user

pytestmark = pytest.mark.browser


def line(title):
    return json.dumps({"title": title, "messages": [user("Hi"), assistant("Hello")]}) + "\n"


def drop(page, *paths):
    """As the system does it: a scripted event can't carry a folder."""
    box = page.locator("#drop").bounding_box()
    data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for type in ("dragEnter", "dragOver", "drop"):
        event = {"type": type, "x": box["x"] + 20, "y": box["y"] + 20, "data": data}
        browser.send("Input.dispatchDragEvent", event)


def test_a_dropped_file_and_folder_are_imported_with_progress_and_a_report(
    visit, page, settings, tmp_path
):
    settings.DATA_FOLDER = tmp_path
    (file := tmp_path / "log.jsonl").write_text(line("Plans") + "{oops\n" + line("Trip"))
    (inner := tmp_path / "logs" / "may").mkdir(parents=True)
    (inner / "run.json").write_text(line("Nested"))
    (inner / "user.json").write_text('{"id": "u1"}')
    (inner / "photo.png").write_bytes(b"x")

    visit("/import/")
    page.get_by_label("Budget").fill("9000")
    drop(page, file, inner.parent)
    expect(page.locator(".upload")).to_contain_text(["Queued"] * 3, timeout=15_000)
    expect(page.get_by_text("Left out 1 of the files in logs")).to_be_visible()

    first = Upload.objects.filter(name="log.jsonl")
    first.update(status="running", share_done=0.4)
    expect(page.get_by_label("Read", exact=True)).to_have_attribute("value", "40")
    first.update(status="queued")
    while import_next_upload():
        pass
    report = page.locator(".upload", has_text="log.jsonl")
    expect(report).to_contain_text("2 sessions, 4 messages added")
    expect(report.get_by_text("log.jsonl, line 2")).to_be_visible()
    expect(page.locator(".upload", has_text="logs/may/user.json")).to_contain_text("Skipped")
    page.get_by_role("link", name="Nested").click()
    expect(page.locator("main")).to_contain_text("of 9,000 tokens")


def test_every_file_that_could_not_be_sent_is_named(visit, page, tmp_path):
    paths = [tmp_path / f"{name}.jsonl" for name in "abc"]
    for path in paths:
        path.write_text(line("Plans"))
    visit("/import/")
    expect(page.locator("#unsent")).to_be_hidden()
    # A status that the page takes for a failure, and the browser does not log as an error.
    page.route("**/import/add/", lambda route: route.fulfill(status=202))
    drop(page, *paths)
    expect(page.locator("#unsent li")).to_contain_text([f"{p.name} was not sent" for p in paths])
