import io
import json
import re
import zipfile
from datetime import timedelta
from html import unescape

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from ctxgc.accounts.projects import create_project
from ctxgc.models import Experiment, User
from ctxgc.ops.old_rows import delete_old_rows
from ctxgc.purge import requests
from tests.build import OPERATOR, assistant, user
from tests.lab.test_views import file, finish, start
from tests.purge.scanning import done, purge_string
from tests.web.pages import words

pytestmark = pytest.mark.usefixtures("data_folder")

CHAT = [user("Hi"), assistant("Hello")]
SECRET = 'hunter"é-4471'  # which JSON writes with escapes


def again(console, address):
    link = re.search(r'href="([^"]*)">Change and run again', console.get(address).text)
    return console.get(unescape(link[1]))


def test_running_again_offers_the_files_and_replays_those_that_stay_ticked(console):
    first = finish(console, file=[file(CHAT, name="a.jsonl"), file(CHAT, name="<b>.jsonl")])
    form, id = again(console, first), Experiment.objects.get().id
    assert re.findall(r'name="kept" value="(\d)" checked', form.text) == ["0", "1"]
    assert "&lt;b&gt;.jsonl" in form.text
    refused = console.post("/lab/", {"again": id, "kept": 1})
    assert re.findall(r'name="kept" value="(\d)" checked', refused.text) == ["1"]

    second = finish(console, again=id, kept=1, file=file(CHAT, name="c.jsonl"))
    console.post(f"{first}delete/")
    titles = Experiment.objects.get().subjects.order_by("number").values_list("title", flat=True)
    assert [title.split(":")[0] for title in titles] == ["<b>.jsonl", "c.jsonl"]
    assert 'name="kept"' in again(console, second).text


def test_after_a_week_the_files_go_and_the_form_names_them(console, tmp_path):
    old = finish(console, file=file(CHAT, name="old.jsonl"))
    id = Experiment.objects.get().id
    start(console, file=file(CHAT))
    Experiment.objects.update(created=timezone.now() - timedelta(days=8))
    start(console, file=file(CHAT))
    delete_old_rows()
    assert len(list((tmp_path / "lab").iterdir())) == 2
    assert "Choose them again: old.jsonl." in words(again(console, old))
    refused = console.post("/lab/", {"policy": "tracing", "again": id, "kept": 0})
    assert (refused.status_code, Experiment.objects.count()) == (400, 3)
    assert "'old.jsonl' is no longer kept" in words(refused)


def test_another_project_can_neither_reuse_nor_purge_the_files(console, tmp_path):
    finish(console, file=file(CHAT, name="ours.jsonl"))
    create_project("other")
    done(requests.purge_string(SECRET, None, OPERATOR, project="other"))
    outsider = User.objects.create_user("olga", role="")
    outsider.memberships.create(project_id="other", role="operator")
    console.force_login(outsider)
    form = {"policy": "tracing", "again": Experiment.objects.get().id, "kept": 0}
    assert "ours.jsonl" not in console.get("/lab/", form).text
    assert "There is no experiment" in words(console.post("/lab/", form))
    assert len(list((tmp_path / "lab").iterdir())) == 1


def test_no_file_that_may_hold_a_purged_string_is_kept(console, tmp_path):
    holding, packed = [user(SECRET), assistant("Hello")], io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("a.json", json.dumps({"messages": CHAT}))
        archive.writestr(".env", SECRET)
    finish(console, file=file(holding))
    purge_string(SECRET)
    finish(console, file=file(holding))
    finish(console, file=SimpleUploadedFile("a.zip", packed.getvalue()))
    console.post(f"{start(console, file=file(holding))}cancel/")
    assert not list((tmp_path / "lab").iterdir())
    assert 'name="kept"' in again(console, finish(console, file=file(CHAT))).text


def test_a_log_with_an_unknown_record_is_replayed_and_the_record_is_named(console):
    lines = [
        {"uuid": "1", "parentUuid": None, "sessionId": "s", "type": "user", "message": user("Hi")},
        {"type": "novel"},
        {"uuid": "2", "parentUuid": "1", "type": "assistant", "message": assistant("Hello")},
    ]
    log = SimpleUploadedFile("log.jsonl", "\n".join(map(json.dumps, lines)).encode())
    assert "1 novel" in words(console.get(finish(console, file=log)))
    assert Experiment.objects.get().subjects.count() == 1
