from ctxgc.management.commands import sessions


def test_sessions_are_listed_newest_first_and_found_by_their_words(ctxgc, new_session, monkeypatch):
    assert "No sessions yet" in ctxgc("sessions").err
    old, new = new_session(title="Late fee"), new_session(title="Refund")

    def ids(*words):
        return [line.split()[0] for line in ctxgc("sessions", *words).out.splitlines()]

    assert (ids(), ids("fee", "late")) == ([new.id, old.id], [old.id])
    monkeypatch.setattr(sessions, "MAX_LISTED", 1)
    assert ids() == [new.id]
    assert "the newest 1" in ctxgc("sessions").err
