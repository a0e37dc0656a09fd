import json
from dataclasses import replace

import pytest

from ctxgc.formats import archive
from ctxgc.formats.sources import InputFile, unpack_file
from ctxgc.imports.exports import archive_rows
from ctxgc.imports.files import Importer, import_sources
from ctxgc.models import Policy, Run, Session, User
from ctxgc.sessions.edit import edit_part
from ctxgc.sessions.heap import policy_of
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.policies import save_policy
from ctxgc.sessions.setup import Setup, configure
from ctxgc.summaries.jobs import request_summary
from tests.build import OPERATOR, rounds, system, user


@pytest.fixture
def worked(ctxgc, new_session):
    """A session with a collection, an edit, a summary, an undo and a pin."""
    history = (system("Be brief."), user("Fix the \x00 zeppelin \ud83d."), *rounds(20))
    session = new_session(*history, budget=3_000, keep_last_n_messages=2)
    edit_part(session.id, 1, "Be kind.", OPERATOR)
    ctxgc("summarize", session.id)
    ctxgc("state", session.id, "PRUNED", "--messages", 5)
    ctxgc("undo", session.id)
    ctxgc("state", session.id, "PINNED", "--messages", 4)
    return session.id


def remove(id):
    Run.objects.filter(session=id).delete()
    Session.objects.filter(id=id).delete()


def test_an_archive_gives_the_same_session_and_its_runs_undo_alike(ctxgc, worked, tmp_path):
    def story():
        seen = [ctxgc(command, worked).out for command in ("export", "summary", "context")]
        for _ in range(3):
            seen += [ctxgc("undo", worked).out, ctxgc("context", worked).out]
        return seen

    (path := tmp_path / "a.json").write_text(ctxgc("export", worked, "--format", "archive").out)
    assert ctxgc("import", path, "--json").json["sessions"][0]["added"] == 0
    expected = story()
    remove(worked)
    Policy.objects.filter(name="tracing").update(settings={"keep_last_n_messages": 9})
    assert ctxgc("import", path, "--json").json["sessions"][0]["id"] == worked
    assert ctxgc("search", "zeppelin", "--json").json["results"][0]["message_id"] == 2
    assert story() == expected
    assert ctxgc("import", path, "--json").json["sessions"][0]["id"] != worked


@pytest.mark.parametrize("here", [{"name": "other"}, {"settings": {"idle_minutes": 7}}])
def test_an_operators_archive_adds_no_policy_and_keeps_its_settings(ctxgc, worked, tmp_path, here):
    save_policy("mine", {"keep_last_n_messages": 9, "low_water": 0.5})
    configure(worked, Setup(policy="mine"), OPERATOR)
    (path := tmp_path / "a.json").write_text(ctxgc("export", worked, "--format", "archive").out)
    expected = policy_of(get_session(worked)), ctxgc("context", worked).out
    remove(worked)
    Policy.objects.filter(name="mine").update(**here)
    policies = list(Policy.objects.values())

    operator = User.objects.create_user("operator", role="operator")
    list(import_sources(unpack_file(InputFile("a", "a"), path), Importer(operator, OPERATOR)))
    configure(worked, Setup(), OPERATOR)  # any write brings its settings up to date
    assert list(Policy.objects.values()) == policies
    assert (policy_of(get_session(worked)), ctxgc("context", worked).out) == expected


def test_an_archive_from_the_midst_of_a_rebuild_keeps_its_summary(ctxgc, worked, tmp_path):
    summary = ctxgc("summary", worked).out
    request_summary(worked, OPERATOR, rebuild=True)
    (path := tmp_path / "a.json").write_text(ctxgc("export", worked, "--format", "archive").out)
    remove(worked)
    ctxgc("import", path)
    assert ctxgc("summary", worked).out == summary
    assert not get_session(worked).rebuilding


def test_a_faulty_archive_stores_nothing(ctxgc, worked, tmp_path):
    text = ctxgc("export", worked, "--format", "archive").out
    rows = [archive.ArchiveRow(*next(iter(entry.items()))) for entry in json.loads(text)[1:-1]]

    def altered(table, **columns):
        changed = (replace(r, columns=r.columns | columns) if r.table == table else r for r in rows)
        return "".join(archive.render(changed))

    remove(worked)
    for content, cause in [
        (text[: len(text) // 2], "cut off"),
        (text.replace("zeppelin", "airship"), "changed or damaged"),
        (text.replace(":1}", ":2}", 1), "from a newer ctxgc"),
        (altered("part", fate="lost"), "fate is not valid"),
        (altered("part", number=1), "contradict"),
        (altered("record", part=10**9), "does not hold"),
        (altered("session", owner=1), "unknown column"),
        (altered("session", open_calls=7), "no payload"),
    ]:
        (path := tmp_path / "a.json").write_text(content)
        result = ctxgc("import", path)
        assert (result.status, result.err.count("\n"), Session.objects.count()) == (1, 1, 0)
        assert cause in result.err


@pytest.mark.parametrize(("lacking", "limit"), [("", 735), ("ceiling_reserve", 0)])
def test_a_learnt_limit_comes_along_only_if_it_was_confirmed(
    ctxgc, new_session, tmp_path, lacking, limit
):
    session = new_session(user("Hi."))
    Session.objects.update(ceiling=735)
    rows = list(archive_rows(session))
    rows[1].columns.pop(lacking, None)
    (path := tmp_path / "a.json").write_text("".join(archive.render(rows)))
    remove(session.id)
    ctxgc("import", path)
    assert Session.objects.get().ceiling == limit


def rewritten(id, path, change):
    """The session's archive with its rows changed, in place of the session."""
    rows = [
        replace(row, columns=change(row.table, dict(row.columns)))
        for row in archive_rows(get_session(id))
    ]
    path.write_text("".join(archive.render(rows)))
    remove(id)
    return path


@pytest.mark.parametrize(
    "changes",
    [
        {"tools": ["not JSON", "[]"]},
        {"tools": ["[1]", "[]"]},
        {"tags": [[1, "a"], []]},
        {"ceiling": [-1, 0]},
        {"max_depth.x": [1, 2]},
        {"max_depth.1": [10**30, 2]},
        [],
    ],
)
def test_a_change_of_settings_that_undo_could_not_take_back_is_refused(
    ctxgc, new_session, tmp_path, changes
):
    configure(id := new_session(user("Hi.")).id, Setup(title="New"), OPERATOR)
    path = rewritten(
        id,
        tmp_path / "a.json",
        lambda table, row: row | {"settings_changed": changes} if table == "run" else row,
    )
    done = ctxgc("import", path)
    assert (done.status, Session.objects.exists()) == (1, False)
    assert "settings_changed is not valid" in done.err


def test_a_restart_session_from_the_first_release_still_waits_for_over_forty(
    ctxgc, new_session, tmp_path
):
    def as_first_release(table, row):
        row.pop("ceiling_reserve", None)
        return (
            row | {"settings": row["settings"] | {"trigger_messages": 40}}
            if "settings" in row
            else row
        )

    configure(id := new_session(user("Hi.")).id, Setup(policy="restart"), OPERATOR)
    ctxgc("import", rewritten(id, tmp_path / "a.json", as_first_release))
    configure(id, Setup(budget=9_000), OPERATOR)
    session = get_session(id)
    assert (session.policy.name, policy_of(session).trigger_messages) == ("restart", 41)
