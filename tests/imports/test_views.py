import io
import json
import zipfile
from datetime import timedelta

import pytest
from asgiref.sync import async_to_sync
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import OperationalError
from django.utils import timezone

from ctxgc.imports import files
from ctxgc.imports.uploads import import_next_upload, upload_path
from ctxgc.models import Session, Upload
from ctxgc.sessions.setup import Setup, configure
from tests.build import OPERATOR, assistant, user

LINE = json.dumps({"title": "<b>Plans</b>", "messages": [user("Hi"), assistant("Hello")]})


pytestmark = pytest.mark.usefixtures("data_folder")


def send(client, text, name="log.jsonl", **fields):
    file = SimpleUploadedFile(name, text.encode())
    return client.post("/import/add/", {"file": file, **fields})


def test_an_upload_is_imported_reported_and_removed(console):
    send(console, f'{LINE}\n{{"broken\n{LINE}\n', budget="9000")
    path = upload_path(Upload.objects.get())
    assert path.exists()
    assert "log" not in path.name
    assert import_next_upload()
    page = console.get("/import/").text
    for said in ("2 sessions, 4 messages added", "&lt;b&gt;Plans", "log.jsonl, line 2"):
        assert said in page
    assert list(Session.objects.values_list("budget", flat=True)) == [9000, 9000]
    assert not path.exists()


def test_an_upload_whose_worker_died_is_taken_up_once_its_lease_lapses(console):
    send(console, LINE)
    Upload.objects.update(status="running", lease_until=timezone.now() + timedelta(minutes=1))
    assert not import_next_upload()
    Upload.objects.update(lease_until=timezone.now())
    assert import_next_upload()
    assert (Upload.objects.get().status, Session.objects.count()) == ("done", 1)


def test_an_import_that_broke_off_goes_on_and_its_report_is_exact(console, monkeypatch):
    send(console, f"oops\n{LINE}\n{LINE}\n{LINE}\n")
    monkeypatch.setattr(files, "LONG_CHARS", 1)
    faults = [None, OSError("disk trouble")]

    def adopt(*_):
        if faults and (fault := faults.pop(0)):
            raise fault

    monkeypatch.setattr(files, "adopt_children", adopt)
    report = Upload.objects.values_list("status", "session_count", "added", "skipped_count")
    import_next_upload()
    assert report.get() == ("queued", 1, 2, 1)
    import_next_upload()
    assert report.get() == ("done", 3, 6, 1)


def test_an_unreadable_upload_fails_with_its_cause(console):
    send(console, "name,age")
    import_next_upload()
    assert Upload.objects.get().status == "failed"
    assert "Not in a known format" in console.get("/import/").text


def test_a_cancelled_upload_is_removed_unread(console):
    send(console, LINE)
    upload = Upload.objects.get()
    console.post(f"/import/{upload.id}/cancel/")
    assert not (import_next_upload())
    assert not (upload_path(upload).exists())


def test_a_viewer_cannot_upload(viewer):
    assert send(viewer, LINE).status_code == 403
    assert "Choose files" not in viewer.get("/import/").text


@pytest.mark.parametrize("format", ["openai", "anthropic", "markdown", "archive"])
def test_a_session_downloads_in_each_format(viewer, small, format):
    async def body(response):
        return b"".join([chunk async for chunk in response])

    url = f"/sessions/{small.id}/download/{format}/"
    assert url in viewer.get(f"/sessions/{small.id}/").text
    assert b"Fix it." in async_to_sync(body)(viewer.get(url))


def test_a_file_whose_row_could_not_be_stored_is_not_left_behind(console, monkeypatch, tmp_path):
    def fail(_):
        raise OperationalError

    monkeypatch.setattr(Upload, "save", fail)
    console.raise_request_exception = False
    assert send(console, LINE).status_code == 503
    assert not list((tmp_path / "uploads").iterdir())


@pytest.mark.parametrize(
    ("name", "folder", "status"),
    [("user.json", "export", "done"), ("user.json", "", "failed"), ("a.json", "export", "failed")],
)
def test_only_a_companion_in_a_folder_may_hold_no_conversation(console, name, folder, status):
    file = SimpleUploadedFile(name, b'{"id": "u1"}')
    console.post("/import/add/", {"file": file, "folder": folder})
    import_next_upload()
    assert Upload.objects.get().status == status


def imported(console):
    while import_next_upload():
        pass
    return console.get("/import/").text


@pytest.mark.parametrize("text", [f"{LINE}\n{LINE[:30]}", f"{LINE}\n{{oops}}\n{LINE}"])
def test_a_file_that_lost_content_is_shown_as_partly_read(console, text):
    send(console, text)
    page = imported(console)
    assert ("Partly read" in page, "Done" in page) == (True, False)


def test_a_failed_file_stays_in_the_report_of_a_large_drop(console):
    send(console, "name,age", name="first.json")
    for number in range(35):
        send(console, LINE, name=f"{number}.json")
    page = imported(console)
    for said in ("1 of the last 36 files", "<h2>first.json", "Not in a known format"):
        assert said in page


def test_a_fault_is_listed_however_many_files_beside_it_are_passed_over(console):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for number in range(120):
            archive.writestr(f"{number}.png", "x")
        archive.writestr("good.json", LINE)
        archive.writestr("bad.json", "{oops")
    console.post("/import/add/", {"file": SimpleUploadedFile("export.zip", packed.getvalue())})
    page = imported(console)
    assert ("Partly read" in page, "export.zip/bad.json" in page) == (True, True)


def test_dropping_a_file_again_leaves_the_settings_of_its_session(console):
    text = json.dumps({"model": "gpt-4o", **json.loads(LINE)})
    send(console, text, budget="9000")
    assert "keeps its own settings" not in imported(console)
    configure(Session.objects.get().id, Setup(model="gpt-4"), OPERATOR)
    send(console, text, budget="2000", policy="threshold")
    assert "keeps its own settings" in imported(console)
    settings = Session.objects.values_list("policy__name", "budget", "model")
    assert settings.get() == ("tracing", 9000, "gpt-4")
