"""The Responses API, through the proxy, to a provider that rejects what OpenAI would."""

import openai
import pytest

from ctxgc.client import Client
from ctxgc.engine.values import Dialect
from ctxgc.models import Exchange, Session
from ctxgc.ops.doctor.data import check_session
from ctxgc.purge.requests import purge_parts, purge_string
from ctxgc.purge.work import run_purge
from ctxgc.sessions.history import export_json
from tests.build import OPERATOR, add, body, filler, strings, user
from tests.items import calls, output, reasoning, says
from tests.providers import check_responses
from tests.upstream import responses_says

pytestmark = pytest.mark.sqlite  # the other tests of this feature run on both

TURNS = 8


def turn(n):
    """A reply, and the client's answer."""
    return [reasoning(n), says(n, f"Étape {n}."), calls(n)], [output(calls(n), filler(400, n))]


@pytest.fixture
def sdk(server, token, upstream):
    headers = {"X-Ctxgc-Token": token, "X-Ctxgc-Budget": "2500"}
    url = f"{server}/proxy/openai/v1"
    with openai.OpenAI(base_url=url, api_key="theirs", default_headers=headers, max_retries=0) as c:
        yield c


def respond(sdk, stream, **request):
    if not stream:
        return sdk.responses.create(model="gpt-4o", **request)
    with sdk.responses.stream(model="gpt-4o", **request) as events:
        return events.get_final_response()


@pytest.mark.parametrize("stream", [False, True])
def test_an_agent_that_resends_its_items_stays_within_budget(sdk, upstream, stream):
    items = [user("Go.")]
    for n in range(TURNS):
        reply, answer = turn(n)
        upstream.script = [responses_says(reply)]
        response = respond(sdk, stream, input=items, instructions="Be careful.", store=False)
        items += [*response.output, *answer]
    session = Session.objects.get()
    assert (session.message_count, session.title) == (1 + 2 * TURNS, "Go.")
    assert filler(400, 0) not in strings(upstream.requests[-1])
    assert (upstream.paths[0], upstream.requests[-1]["instructions"]) == (
        "/v1/responses",
        "Be careful.",
    )
    assert set(Exchange.objects.values_list("cache_read_tokens", "fault")) == {(2, "")}


SHELL_OUTPUT = [{"stdout": "a.py", "stderr": "", "outcome": {"type": "exit", "exit_code": 0}}]
PATCH = calls(1, "custom_tool_call", name="apply_patch", input="*** Begin Patch")
SHELL = calls(1, "shell_call", action={"commands": ["ls"]})
SEARCH = {"type": "web_search_call", "id": "ws_rs_1", "status": "completed", "action": {"q": "why"}}
EVERY_KIND = [
    {"type": "additional_tools", "role": "developer", "tools": [{"type": "custom", "name": "a"}]},
    {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "Care."}]},
    user("<environment_context>\n<cwd>/src</cwd>\n</environment_context>"),
    user([{"type": "input_text", "text": "Fix it."}, {"type": "input_image", "file_id": "f"}]),
    *(
        reasoning(1),
        SEARCH,
        says(1, "One.", "Two."),
        {"type": "unheard_of", "of": [1]},
        PATCH,
        SHELL,
    ),
    output(PATCH, [{"type": "input_text", "text": "Applied."}]),
    output(SHELL, SHELL_OUTPUT),
]


def test_every_kind_of_item_comes_through_whole_and_is_exported_as_it_came(sdk, upstream):
    upstream.script = [responses_says(reply := [reasoning(2, "Hmm."), says(2, "Done.")])]
    respond(sdk, False, input=EVERY_KIND, store=False)
    assert upstream.requests[0] == {"model": "gpt-4o", "input": EVERY_KIND, "store": False}
    session = Session.objects.get()
    whole = {"input": [*EVERY_KIND, *reply]}
    assert export_json(session, Dialect.RESPONSES) == {"model": "gpt-4o", **whole}
    assert (body(session, Dialect.RESPONSES), session.title) == (whole, "Fix it.")
    assert check_session(session.id) == []


def test_a_compaction_stays_in_its_session_and_its_trigger_stays_last(sdk, upstream):
    items, options = EVERY_KIND[:4], {"store": False, "extra_headers": {"session-id": "s"}}
    for n in range(TURNS):
        items += [item for part in turn(n) for item in part]
    compaction = {"type": "compaction", "id": "cmp_1", "encrypted_content": "opaque"}
    upstream.script = [responses_says([compaction]), responses_says(turn(20)[0])]
    respond(sdk, True, input=[*items, {"type": "compaction_trigger"}], **options)
    respond(sdk, True, input=[*items[:4], compaction], **options)
    asked, after = (request["input"] for request in upstream.requests)
    assert (asked[-1], filler(400, 0) in strings(asked)) == ({"type": "compaction_trigger"}, False)
    assert (after[1:4], compaction in after) == (items[1:4], True)
    assert Session.objects.count() == 1
    assert not Exchange.objects.exclude(fault="").exists()


def test_without_storage_reasoning_that_only_the_provider_held_is_left_out(sdk, upstream):
    held = {"type": "reasoning", "id": "rs_1", "summary": []}
    upstream.script = [responses_says([])]
    respond(sdk, False, input=[user("Go."), held, calls(1), output(calls(1), "ok")], store=False)
    assert "rs_1" not in str(upstream.requests[0])


def test_a_request_that_is_not_collected_has_no_purged_string_and_stays_valid(sdk, upstream):
    secret = "tulip-9f8e7d6c5b4a"
    items = [user("Go."), reasoning(1, secret), calls(1), output(calls(1), secret)]
    upstream.script = [responses_says([])] * 2
    respond(sdk, False, input=items)
    run_purge(purge_string(secret, Session.objects.get().id, OPERATOR))
    respond(sdk, False, input=items, conversation="conv_1", store=False)
    assert [text in str(upstream.requests[1]) for text in (secret, "'e1'")] == [False, False]
    assert '"conversation"' in Exchange.objects.latest("id").fault


def test_a_purge_of_parts_leaves_nothing_of_any_kind_of_item(new_session):
    session = new_session()
    add(session, *EVERY_KIND, dialect=Dialect.RESPONSES)
    run_purge(purge_parts(session.id, OPERATOR, message_ids=[5, 6, 7]))
    stored = str([list(session.messages.values()), list(session.parts.values())])
    assert [
        t for t in ("why", "One.", "Begin", "'ls'", "Applied", "a.py", "'e1'") if t in stored
    ] == []
    check_responses(body(session, Dialect.RESPONSES))


def test_the_client_takes_and_gives_the_sdks_items(sdk, server, token, upstream):
    session = Client(server, token).create_session("Items", format="responses")
    session.append(user("Go."))
    upstream.script = [responses_says(turn(0)[0])]
    session.append(*respond(sdk, False, **session.context()).output, *turn(0)[1])
    items = [user("Go."), *turn(0)[0], *turn(0)[1]]
    assert (session.context(), list(session.history())) == ({"input": items}, items)
