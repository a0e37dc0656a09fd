"""No hash in the database lets a purged string be guessed, and sessions are still recognised."""

import pytest

from ctxgc.engine.values import Dialect
from ctxgc.errors import Purged
from ctxgc.formats.hash_chain import content_hash
from ctxgc.formats.messages import read_messages
from ctxgc.models import Message, Receipt, Session
from ctxgc.sessions.append import append
from ctxgc.sessions.resending.rehash import rehash
from tests.build import assistant, user
from tests.purge.scanning import purge_parts, purge_session, purge_string


def history(pin):
    return [user(f"My PIN is {pin}."), assistant("Noted."), user("Thanks.")]


def unkeyed_hashes(session):
    session.refresh_from_db()
    return [session.chain, *session.messages.order_by("number").values_list("chain", "extras")]


@pytest.mark.parametrize("purged_first", [False, True])
def test_the_hashes_are_those_of_the_purged_text(resend, purged_first):
    if purged_first:
        purge_string("482913")
    session = resend(*history("482913"), key="a").session
    purge_string("482913")
    assert unkeyed_hashes(session) == unkeyed_hashes(resend(*history("[purged]"), key="b").session)
    more = [*history("482913"), assistant("Welcome."), user("Bye.")]
    assert resend(*more, key="a").session == session
    more[0] = history("[purged]")[0]
    assert unkeyed_hashes(session) == unkeyed_hashes(resend(*more, key="b").session)


def test_under_another_secret_key_a_session_is_recognised_by_its_text(resend, settings):
    purged, other = resend(*history("482913")).session, resend(*history("unknown")).session
    purge_string("482913")
    settings.SECRET_KEY = "another key"
    more = [assistant("Welcome."), user("Bye.")]
    assert resend(*history("[purged]"), *more).session == purged
    assert resend(*history("unknown"), *more).session == other


def test_an_imports_key_is_no_hash_of_a_purged_opening_and_still_finds_it(load):
    session = load(history("482913"))[0].session
    purge_string("482913")
    assert Session.objects.get().key != session.key
    assert [(each.session, each.added) for each in load(history("482913"))] == [(session, 0)]


def test_a_receipt_keeps_no_hash_of_purged_messages_and_still_prevents_a_repeat(new_session):
    session, messages = new_session(), read_messages(history("482913"), Dialect.OPENAI)
    append(session.id, messages, "once")
    purge_string("482913")
    assert Receipt.objects.get().content_digest == ""
    assert append(session.id, messages, "once") == [1, 2, 3]
    assert Message.objects.count() == 3


def test_purging_a_greeting_keeps_no_stranger_out(resend):
    greeting = [user("hi"), assistant("Hello!")]
    purge_session(resend(*greeting).session)
    assert resend(*greeting, user("Where is my order?")).session.message_count == 3


def test_a_session_stays_out_after_a_string_in_it_was_purged_first(resend):
    session = resend(*history("482913")).session
    purge_string("482913")
    purge_session(session)
    with pytest.raises(Purged):
        resend(*history("482913"), assistant("Welcome."), user("Bye."))


def with_source(pin, kind="search_result"):
    source = {"type": kind, "title": f"PIN {pin}"}
    if kind == "image_url":
        source = {"type": kind, kind: {"url": f"https://example.com/{pin}.png"}}
    return [
        user([source, {"type": "text", "text": "Use it."}]),
        assistant("Done."),
        user("Thanks."),
    ]


def test_a_message_that_is_stored_again_gets_a_purged_block_of_an_unknown_kind_purged(resend):
    purge_parts(resend(*with_source("482913"), key="a").session, 1)
    copied = resend(user("First this."), assistant("Yes."), *with_source("482913"), key="a").session
    assert copied.message_count == 8
    assert "482913" not in str(copied.messages.values_list("raw"))


def test_a_session_is_recognised_after_one_of_its_two_images_is_purged(resend):
    images = [with_source(pin, "image_url")[0]["content"][0] for pin in ("482913", "other")]
    messages = [user(images), assistant("Done."), user("Thanks.")]
    purge_parts(session := resend(*messages).session, 1)
    assert resend(*messages, assistant("Welcome."), user("Bye.")).session == session


@pytest.mark.parametrize("kind", ["search_result", "image_url"])
@pytest.mark.parametrize("whole_part", [False, True])
def test_a_session_that_the_first_release_purged_is_recognised_by_its_own_client_alone(
    resend, kind, whole_part
):
    session = resend(*with_source("482913", kind)).session
    hashes = dict(session.messages.values_list("id", "chain"))
    purge_parts(session, 1) if whole_part else purge_string("482913", session)
    for id, hash in hashes.items():
        new = {"keyed_chain": "", "extras": None, "digest": "", "handle": ""}
        Message.objects.filter(id=id).update(chain=content_hash(hash), **new)
    session.refresh_from_db()
    rehash(session)
    session.save()
    more = [assistant("Welcome."), user("Bye.")]
    assert resend(*with_source("777777", kind), *more).session != session
    assert resend(*with_source("482913", kind), *more).session == session
