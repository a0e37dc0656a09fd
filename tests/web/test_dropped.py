"""The console, for a session whose client has trimmed, compacted, edited and retried."""

import re
from datetime import timedelta
from html import unescape

import pytest

from ctxgc.accounts.tokens import create_token, rotate
from ctxgc.models import Session
from ctxgc.ops.alerts import problems_by_session
from ctxgc.ops.totals import read_totals, reclaimed_over
from ctxgc.sessions.collect import collect
from ctxgc.sessions.payload_index import log_lines
from ctxgc.web.timeline import read_timeline
from tests.build import OPERATOR, summarize, user
from tests.proxy.agents import Agent
from tests.web.habits import mixed, new_agent, pin, slide
from tests.web.pages import HTMX, ids, queries, url, words


@pytest.fixture
def agent(owner):
    return new_agent(owner, x_ctxgc_budget=4000)


def folds(response):
    return re.findall(r"\d+ messages? \w+(?: and \d+ \w+)? by the client #[\d–]+", words(response))


def link(response, label):
    return unescape(re.search(rf'hx-get="([^"]*)"[^>]*>{label}', response.text)[1])


@pytest.mark.parametrize("query", ["", "?newest", "?from=71"])
def test_a_stretch_of_many_pages_is_one_line_wherever_it_is_entered(console, agent, query):
    slide(agent, 50)
    response = console.get(url(agent.session, query))
    assert folds(response) == ["98 messages trimmed by the client #3–100"]
    assert ('id="fold-3" open' in response.text) == (query == "?from=71")


def test_paging_in_and_past_a_fold_shows_each_part_once(console, agent):
    slide(agent, 40)
    first = response = console.get(url(agent.session))
    seen = ids(first, "p")
    while "Show more of them" in response.text:
        response = console.get(link(response, "Show more of them"), headers=HTMX)
        seen += ids(response, "p")
    later = console.get(link(first, "Show later"), headers=HTMX | {"HX-Trigger": "later"})
    assert seen + ids(later, "p") == list(range(1, agent.session.part_count + 1))
    response = newest = console.get(url(agent.session, "?newest"))
    seen = ids(newest, "p")
    while "Show earlier ones" in response.text:
        response = console.get(link(response, "Show earlier ones"), headers=HTMX)
        seen = ids(response, "p") + seen
    assert seen == list(range(3, agent.session.part_count + 1))


def test_more_folds_take_no_more_queries(console, agent):
    counts = []
    for _ in range(2):
        for _ in range(2):
            agent.ask(agent.call()[0])
            agent.step()
        counts.append(queries(console, url(agent.session)))
    assert (len(folds(console.get(url(agent.session)))), counts[0]) == (4, counts[1])


def test_a_pin_and_a_compaction_stay_in_sight(console, agent):
    pinned, _ = mixed(agent)
    first = console.get(url(agent.session))
    later = console.get(link(first, "Show later"), headers=HTMX | {"HX-Trigger": "later"})
    assert "Trimmed by the client, and still sent" in words(first)
    assert first.text.index(f'id="p{pinned.number}"') < first.text.index('id="fold-5"')
    assert (first.text + later.text).count("compacted its context here") == 1
    assert folds(console.get(url(agent.session, "?fate=collected"))) == []


def test_a_replaced_part_can_be_pruned_and_is_no_pin(console, agent):
    pinned, replaced = mixed(agent)
    session, n = agent.session, replaced.number
    page = console.get(url(session, f"parts/{n}/"), follow=True)
    assert (f'"pin-p{n}"' in page.text, f'"prune-p{n}"' in page.text) == (False, True)
    assert "story-pin" not in console.get(url(session, f"parts/{n}/story/")).text
    assert ids(console.get(url(session, "?state=PINNED")), "p") == [pinned.group, pinned.number]
    assert f'data-part="{n}"' not in page.text
    hit = words(console.get("/search/", {"q": replaced.text.split()[0]}))
    assert ("Replaced" in hit, "Restore and pin" in hit) == (True, False)
    form = console.get(f"/admin/ctxgc/part/{replaced.id}/change/").text
    assert ('name="text"' in form, 'value="AUTO"' in form) == (False, False)
    assert "replaced" in console.get(f"/admin/ctxgc/message/{replaced.message_id}/change/").text


def test_the_api_gives_replaced_parts_to_operators_only(client, owner, agent):
    mixed(agent)

    def get(token, path):
        return client.get(f"/api/v1/{path}", headers={"Authorization": f"Bearer {token}"}).json()

    operator, parts = create_token(owner, "op", "operator")[1], f"sessions/{agent.session.id}/parts"
    for token, sees in ((operator, True), (rotate(agent.token), False)):
        reasons = {part["reason"] for part in get(token, f"{parts}?limit=200")["parts"]}
        assert ("trimmed" in reasons, "replaced" in reasons) == (True, sees)
    assert {"resend", "compaction"} <= {run["kind"] for run in get(operator, "log")["runs"]}


def test_what_the_client_trimmed_or_cleared_counts_under_no_fate(console, agent):
    slide(agent, 6)
    agent.messages[2]["content"] = "[cleared]"
    agent.step()
    response = console.get(url(agent.session, "difference/"))
    sizes = {each.tone: each.tokens for each in response.context["history"].segments}
    assert {tone for tone, tokens in sizes.items() if tokens} == {"live", "trimmed"}
    assert sum(sizes.values()) == agent.session.history_tokens
    assert [name for name, _ in response.context["counts"]] == ["live", "trimmed"]
    assert set(response.context["heap_map"].paths) == {"live", "trimmed"}
    assert "Left out" not in words(response)


def test_a_window_drowns_nothing(console, agent):
    agent.work(8)
    collect(agent.session.id, OPERATOR, budget=1500)
    agent.headers.pop("x-ctxgc-budget")
    slide(agent, 12, kept=2)
    session = agent.session
    own = session.runs.exclude(kind="resend")
    log = console.get(url(session, "log/"))
    assert len(log.context["page"]) == read_totals(Session.objects.all()).runs == own.count()
    assert "12 changes by the client" in words(log)
    assert len(console.get(url(session, "log/?kind=resend")).context["page"]) == 12
    turns = read_timeline(session).turns
    assert {n for turn in turns for n in turn.runs} == {each.number for each in own}
    assert max(turn.tokens for turn in turns[-10:]) < 1500
    assert sum(each.runs for each in reclaimed_over(timedelta(1), None)) <= own.count()
    assert problems_by_session([session.id]) == {session.id: []}
    assert log_lines(session)
    assert "trimmed" not in str(log_lines(session))


def test_undo_says_that_a_change_by_the_client_blocks_it(console, agent):
    agent.step(agent.chat())
    _, asked = agent.step(agent.chat())
    agent.work(20)
    summarize(agent.session)
    pin(agent, asked)
    agent.messages[4:] = [user(agent.text(12))]
    agent.step()
    run = agent.session.runs.filter(kind="resend", event=False).latest("number")
    page = console.get(url(agent.session, f"runs/{run.number}/"))
    assert "Neither this run nor an earlier one can be undone" in words(page)
    refused = console.post(url(agent.session, "undo/"), {"run": 0}, follow=True)
    assert f"Run {run.number} follows a change that the client made" in words(refused)


def test_the_overview_counts_sub_agents_in_their_parents_row(console, owner):
    token = create_token(owner, "bot", "agent")[0]
    (main := Agent(token, x_claude_code_session_id="s")).work(2)
    (
        child := Agent(token, marks=900, x_claude_code_session_id="s", x_claude_code_agent_id="a")
    ).work(2)

    def listed(query=""):
        return list(console.get(f"/{query}").context["page"])

    assert (listed(), "1 sub-agent" in words(console.get("/"))) == ([main.session], True)
    assert listed(f"?parent={main.session.id}") == listed("?q=M901x") == [child.session]
    Session.objects.filter(id=main.session.id).update(archived=True)
    assert listed() == [child.session]


def test_the_last_run_is_never_one_that_only_records_a_trim(console, agent, small):
    slide(agent, 3)
    session = agent.session
    assert session.run_count
    assert console.get("/").context["lines"][0].last_run is None
    pin(agent, agent.messages[0])
    pinned = session.runs.get(kind="state")
    collected = collect(small.id, OPERATOR, budget=40)
    slide(agent, 2)
    assert agent.session.run_count > pinned.number
    assert [line.last_run for line in console.get("/?sort=-run").context["lines"]] == [
        collected,
        pinned,
    ]
    assert console.get(url(session)).context["last_run"] == pinned


def test_the_filter_for_a_fate_leaves_out_what_the_client_dropped(console, agent):
    mixed(agent)
    session = agent.session
    collect(session.id, OPERATOR, budget=500)
    gone = session.parts.filter(fate="collected")
    ours = gone.exclude(reason__in=["trimmed", "replaced"])
    assert 0 < ours.count() < gone.count()
    assert console.get(url(session, "?fate=collected")).context["matches"] == ours.count()
    word = gone.filter(reason="trimmed", kind="tool_result").first().text.split()[-1]
    assert "Trimmed" in words(console.get("/search/", {"q": word}))
    assert "Trimmed" not in words(console.get("/search/", {"q": word, "fate": "collected"}))
