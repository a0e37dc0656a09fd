import pytest

from ctxgc.models import Ban, Purge, Session, User
from tests.build import part, sent_text, user
from tests.purge.scanning import PIECES, SECRET, columns_with
from tests.web.pages import words

STRING = "/purges/string/"


@pytest.fixture
def leaky(new_session):
    return new_session(user(f"<b>Use</b> {SECRET}."), title="Leaky")


def test_a_string_is_previewed_confirmed_and_logged(console, leaky):
    shown = console.post(STRING, {"string": f" {SECRET}\r\n"})
    assert "<b>Use</b> [purged]." in words(shown)
    assert "no-store" in shown["Cache-Control"]
    assert console.post(STRING, {"string": SECRET, "confirm": "no"}).status_code == 400
    assert SECRET in sent_text(leaky)
    entry = console.post(
        STRING, {"string": SECRET, "confirm": "purge", "note": "Oops"}, follow=True
    )
    assert "2 places in 1 session" in words(entry)
    assert "Oops" in words(console.get("/purges/"))
    assert columns_with(*PIECES) <= {"words_data.block", "words_idx.term"}
    assert str(Purge.objects.get()) in words(console.get(f"/sessions/{leaky.id}/runs/1/"))


def test_it_is_kept_out_until_lifting_is_confirmed(console, leaky):
    entry = console.post(STRING, {"string": SECRET, "confirm": "purge"}, follow=True)
    address = f"/purges/{Purge.objects.get().id}/lift/"
    assert f'href="{address}"' in entry.text
    assert "it will be stored" in words(console.get(address))
    assert console.post(address).status_code == 400
    assert Ban.objects.exists()
    console.post(address, {"confirm": "stop"})
    assert not Ban.objects.exists()
    assert "Lifted" in words(console.get("/purges/"))


def test_a_string_in_a_url_does_nothing(console, leaky):
    assert SECRET not in console.get(STRING, {"string": SECRET, "confirm": "purge"}).text
    assert not Purge.objects.exists()


def test_a_part_and_a_session_are_purged_from_their_pages(console, leaky):
    for page, path in (("parts/1/story/", "parts/1/purge/"), ("", "purge/")):
        address = f"/sessions/{leaky.id}/{path}"
        assert address in console.get(f"/sessions/{leaky.id}/{page}").text
        assert "Leaky" in words(console.get(address))
        assert console.post(address, {"sessions": 1}).status_code == 400
        assert console.post(address, {"sessions": 1, "confirm": "purge"}).status_code == 302
        assert not page or part(leaky, 1).text == "[purged]"
    assert not Session.objects.exists()


def test_a_viewer_only_reads_the_entries_and_an_operator_needs_a_session(client, leaky):
    asked = {"string": SECRET, "confirm": "purge", "sessions": 1}
    client.force_login(User.objects.create_user("vic", role="viewer"))
    for path in (STRING, f"/sessions/{leaky.id}/purge/", f"/sessions/{leaky.id}/parts/1/purge/"):
        assert client.post(path, asked).status_code == 403
    assert client.get("/purges/").status_code == 200
    client.force_login(User.objects.create_user("olga", role="operator"))
    assert client.post(STRING, asked).status_code == 403
    assert not Purge.objects.exists()
    assert client.post(STRING, asked | {"session": leaky.id}).status_code == 302


@pytest.mark.parametrize("model", ["part", "message", "session"])
def test_the_admins_delete_is_a_purge(console, leaky, model, django_capture_on_commit_callbacks):
    row = {"part": part(leaky, 1), "message": leaky.messages.get(), "session": leaky}[model]
    chosen = {"action": "delete_selected", "_selected_action": row.pk}
    assert "purged for good" in console.post(f"/admin/ctxgc/{model}/", chosen).text
    with django_capture_on_commit_callbacks(execute=True):
        console.post(f"/admin/ctxgc/{model}/{row.pk}/delete/", {"post": "yes"})
    assert columns_with(*PIECES) <= {"words_data.block", "words_idx.term"}
    entry = f"/admin/ctxgc/purge/{Purge.objects.get(status='done').id}"
    assert leaky.id in console.get(f"{entry}/change/").text
    assert console.post(f"{entry}/delete/", {"post": "yes"}).status_code == 403


def test_only_an_admin_lifts_a_purge_that_holds_everywhere(console, leaky):
    console.post(STRING, {"string": SECRET, "confirm": "purge"})
    console.force_login(User.objects.create_user("olga", role="operator"))
    assert console.post(f"/purges/{Purge.objects.get().id}/lift/").status_code == 403
    assert not Purge.objects.get().lifted
