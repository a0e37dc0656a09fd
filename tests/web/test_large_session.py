import operator

import pytest
from django.db.models import F

from ctxgc.models import Message, Part, Session
from tests.build import rounds, user
from tests.web.pages import ids, queries, url


def lengthen(session, count):
    """Adds collected messages as rows, which is much quicker than appending and collecting them."""
    first, first_part = session.message_count + 1, session.part_count + 1
    alike = {"session": session, "role": "user", "time": session.created, "tokens": 5, "raw": {}}
    messages = Message.objects.bulk_create(
        Message(number=n, turn=n, dialect="openai", **alike) for n in range(first, first + count)
    )
    alike = {"session": session, "kind": "text", "block": 0, "tokens": 5, "text": "Some words"}
    gone = {"fate": "collected", "reason": "outranked", "fate_run": 1}
    Part.objects.bulk_create(
        Part(message=message, number=n, group=n, **alike, **gone)
        for n, message in enumerate(messages, first_part)
    )
    Session.objects.filter(id=session.id).update(
        message_count=F("message_count") + count,
        part_count=F("part_count") + count,
        history_tokens=F("history_tokens") + 5 * count,
    )


@pytest.mark.slow
def test_ten_thousand_messages_and_a_huge_part_make_a_small_page(console, new_session):
    session = new_session(user("Go"), *rounds(40), budget=3_000, keep_last_n_messages=2)
    views = ("", "?from=70", "?fate=collected&size=100", "parts/4/story/")
    few = [queries(console, url(session, view)) for view in views]
    lengthen(session, 10_000)
    huge = "<line of output>\n" * 600_000
    assert session.parts.filter(number=4).exclude(fate="live").update(text=huge, tokens=3_000_000)
    session.messages.filter(number=3).update(raw={"role": "tool", "content": huge})

    many = [queries(console, url(session, view)) for view in views]
    assert all(map(operator.le, many, few))
    assert 4 in ids(console.get(url(session)), "p")
    for view in (*views, "?newest"):
        assert len(console.get(url(session, view)).content) < 300_000
