"""A change of a session's settings is a run, which says who changed what and can be undone."""

import io
import json

import pytest
from django.core.management import call_command

from ctxgc.errors import Refused
from ctxgc.models import Policy, Session
from ctxgc.models.part_status import ActorKind
from ctxgc.sessions.actor import Actor
from ctxgc.sessions.collect import collect, plan_collection
from ctxgc.sessions.edit import set_max_depth
from ctxgc.sessions.heap import policy_of
from ctxgc.sessions.lookups import get_session
from ctxgc.sessions.settings_log import settings_of
from ctxgc.sessions.setup import Setup, configure, lift_ceiling, update_tags
from ctxgc.sessions.undo import undo
from tests.build import OPERATOR, add, assistant, body, fates, part, rounds, sent, user
from tests.web.pages import HTMX, form_with, url, words

TOOL = {"type": "function", "function": {"name": "ls", "parameters": {"type": "object"}}}


@pytest.fixture
def session(new_session, client, owner):
    client.force_login(owner)
    return new_session(user("Go."), *rounds(12), title="Job", keep_last_n_messages=2)


def logged(session):
    return list(session.runs.order_by("number").values_list("actor", "settings_changed"))


def how_it_stands(session):
    now = get_session(session.id)
    sizes = now.history_tokens, now.tool_tokens, now.window
    quotes_the_log = policy_of(now).inband_metadata or policy_of(now).consolidated_index
    return settings_of(now), now.settings, sizes, fates(now), quotes_the_log or body(now)


@pytest.mark.parametrize("address", ["/sessions/{}/settings/", "/admin/ctxgc/session/{}/change/"])
def test_a_saved_form_is_one_run_with_each_value_before_and_after(client, session, address):
    address = address.format(session.id)
    typed = {"title": "New", "tags": "keep", "budget": "1500"}
    client.post(address, form_with(client.get(address), "title") | typed)
    changes = {"title": ["Job", "New"], "tags": [[], ["keep"]], "budget": [None, 1_500]}
    assert logged(session) == [("admin", changes)]
    assert "Title “Job” “New” Tags none keep Budget default 1,500" in words(
        client.get(url(session, "runs/1/"))
    )
    notice = client.post(url(session, "undo/"), {"run": 1}, headers=HTMX).text
    assert "Budget: 1,500 → default." in notice


def test_the_api_logs_a_change_and_gives_it_in_its_log(client, session, new_token):
    options = {"headers": {"Authorization": f"Bearer {new_token('operator')}"}}
    address, change = f"/api/v1/sessions/{session.id}", {"overrides": {"low_water": 0.5}}
    for _ in range(2):
        client.patch(address, change, content_type="application/json", **options)
    (run,) = client.get("/api/v1/log", **options).json()["runs"]
    assert (run["actor"], run["settings_changed"]) == (
        "bot-1",
        {"overrides.keep_last_n_messages": [2, None], "overrides.low_water": [None, 0.5]},
    )


@pytest.mark.parametrize("budget", [1_500, 90_000])
def test_the_command_line_logs_a_budget_and_undoes_it(session, budget):
    before, out = how_it_stands(session), io.StringIO()
    call_command("collect", session.id, "--budget", str(budget), stdout=out)
    assert logged(session) == [("command line", {"budget": [None, budget]})]
    assert ("Nothing to collect" in out.getvalue()) == (budget == 90_000)
    call_command("undo", session.id, stdout=out)
    assert f"Budget: {budget:,} → default." in out.getvalue()
    assert how_it_stands(session) == before


def test_undoing_an_applied_preview_brings_the_budget_back(client, session):
    before = how_it_stands(session)
    form = {"budget": 1_500, "version": plan_collection(session.id, 1_500)[1]}
    client.post(url(session, "preview/apply/"), form)
    assert get_session(session.id).budget == 1_500
    undo(session.id, OPERATOR)
    assert how_it_stands(session) == before
    assert get_session(session.id).health == "ok"


def test_actions_on_many_sessions_are_logged(client, session):
    for action in ("tag", "tag", "archive", "policy"):
        form = {"action": action, "session": session.id, "tags": "keep", "policy": "restart"}
        client.post("/bulk/", form)
    assert [changes for _, changes in logged(session)] == [
        {"tags": [[], ["keep"]]},
        {"archived": [False, True]},
        {"policy": ["tracing", "restart"]},
    ]
    assert "Tags: none → keep." in words(client.get("/log/"))


def test_every_setting_is_undone_in_turn(session):
    setups = [
        Setup(title="New", tags=["keep"], archived=True),
        Setup(model="claude-sonnet-4-5"),
        Setup(tools=[TOOL]),
        Setup(policy="expiry"),
        Setup(overrides={"inband_metadata": False, "consolidated_index": True}),
        Setup(budget=1_500, policy="tracing", tools=[], model="gpt-4o"),
        Setup(budget=0),
    ]
    stood = []
    for setup in setups:
        stood.append(how_it_stands(session))
        configure(session.id, setup, OPERATOR)
    for before in reversed(stood):
        undo(session.id, OPERATOR)
        assert how_it_stands(session) == before


def test_a_max_depth_and_a_lifted_limit_can_be_undone(session):
    Session.objects.update(ceiling=50_000)
    set_max_depth(session.id, 3, 99, OPERATOR)
    lift_ceiling(session.id, OPERATOR)
    assert [changes for _, changes in logged(session)] == [
        {"max_depth.3": [None, 99]},
        {"ceiling": [50_000, 0]},
    ]
    for _ in range(2):
        undo(session.id, OPERATOR)
    assert (get_session(session.id).ceiling, part(session, 4).max_depth) == (50_000, None)


def test_undoing_a_larger_budget_collects_only_at_the_next_write(new_session):
    session = new_session(user("Go."), budget=1_500, keep_last_n_messages=2)
    configure(session.id, Setup(budget=90_000), OPERATOR)
    add(session, *rounds(12))
    whole = sent(session)
    undo(session.id, OPERATOR)
    assert (sent(session), get_session(session.id).health) == (whole, "over_budget")
    add(session, assistant("Done."))
    assert session.payload_tokens <= 1_500


def test_a_title_or_a_tag_collects_nothing_and_does_not_put_off_retention(new_session):
    session = new_session(user("Go."), *rounds(12), budget=1_500, keep_last_n_messages=2)
    undo(session.id, OPERATOR)
    before = sent(session), get_session(session.id).updated
    configure(session.id, Setup(title="New"), OPERATOR)
    update_tags(session.id, OPERATOR, add=["a"])
    assert update_tags(session.id, OPERATOR, add=["a"]) is None
    undo(session.id, OPERATOR)
    assert (sent(session), get_session(session.id).updated) == before


def test_a_deleted_policy_does_not_block_the_undo_of_earlier_runs(session):
    own = Policy.objects.create(name="own")
    Session.objects.update(policy=own)
    collect(session.id, OPERATOR, budget=1_500)
    configure(session.id, Setup(policy="tracing", title="New"), OPERATOR)
    own.delete()
    assert undo(session.id, OPERATOR).note == "The policy own no longer exists, so tracing stays"
    undo(session.id, OPERATOR)
    assert (get_session(session.id).title, get_session(session.id).budget) == ("Job", None)


def test_an_agent_cannot_undo_an_operators_setting(session):
    configure(session.id, Setup(budget=90_000), OPERATOR)
    with pytest.raises(Refused, match="an operator made run 1"):
        undo(session.id, Actor("bot", ActorKind.AGENT))


def test_an_import_logs_the_budget_that_it_gives_a_stored_session(owner, tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps([user("Go."), assistant("Done.")]))
    for budget in ("5000", "6000"):
        call_command("import", str(path), "--budget", budget, stdout=io.StringIO())
    assert logged(Session.objects.get()) == [("command line", {"budget": [5_000, 6_000]})]
