import json

import pytest

from tests.build import assistant, user
from tests.formats.readers.reading import conversations, faults, notes, one, outline, payloads

SYSTEM = {"role": "system", "content": "Be brief."}
ID = "call_0123456789"
ASKED, ANSWERED = user("Weather?"), assistant("Sunny.")
FUNCTION = {"name": "sky", "arguments": '{"at":1}'}
CALLED = {"role": "assistant", "tool_calls": [{"id": ID, "function": FUNCTION}]}
RESULT = {"role": "tool", "tool_call_id": ID, "content": "clear"}
OUTLINE = [
    *("system: Be brief.", "user: Weather?"),
    *('assistant: sky{"at":1}', "tool: =clear", "assistant: Sunny."),
]


def observations(*calls):
    """Langfuse's rows, newest first. A call is its input, its output, and any other fields."""
    return [
        {
            "id": str(n),
            "traceId": "t",
            "type": "GENERATION",
            "model": "gpt-5",
            "startTime": f"2026-01-02T03:04:{n:02}Z",
            "input": json.dumps(input),
            "output": output,
            **dict(*fields),
        }
        for n, (input, output, *fields) in reversed(list(enumerate(calls)))
    ]


def typed(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(typed, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": typed(value)} for key, value in attributes.items()]


def export(number, attributes, **fields):
    start = str((1767323045 + number) * 10**9)
    span = {"traceId": "t", "spanId": str(number), "startTimeUnixNano": start, **fields}
    spans = [{**span, "attributes": pairs(attributes)}]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


STEPS = ([SYSTEM, ASKED], CALLED), ([SYSTEM, ASKED, CALLED, RESULT], ANSWERED)


@pytest.mark.parametrize(
    "records",
    [
        lambda rows: [{"trace": {"id": "t"}, "observations": rows}],
        lambda rows: [{"id": "t", "timestamp": "", "tags": [], "observations": rows}],
        lambda rows: [{"data": rows, "meta": {}}],
        lambda rows: rows + rows,
    ],
    ids=["download", "trace", "list", "rows twice"],
)
def test_langfuses_calls_become_one_conversation(records):
    conversation = one(*records(observations(*STEPS)))
    assert (outline(conversation), conversation.model) == (OUTLINE, "gpt-5")


USE = {"type": "tool_use", "id": ID, "name": "sky", "input": {"at": 1}}
ITEM = {"type": "function_call", "call_id": ID, **FUNCTION}
VERCEL = {"toolCallId": ID, "toolName": "sky", "input": {"at": 1}}
GEMINI = {"role": "model", "parts": [{"function_call": {"name": "sky", "args": {"at": 1}}}]}


@pytest.mark.parametrize(
    ("key", "output", "resent", "last"),
    [
        ("messages", {"choices": [{"index": 0, "message": CALLED}]}, [CALLED, RESULT], "Sunny."),
        (
            "messages",
            [USE],
            [
                assistant([USE]),
                user([{"type": "tool_result", "tool_use_id": ID, "content": "clear"}]),
            ],
            [{"type": "text", "text": "Sunny."}],
        ),
        (
            "input",
            {"object": "response", "output": [ITEM]},
            [ITEM, {"type": "function_call_output", "call_id": ID, "output": "clear"}],
            ANSWERED,
        ),
        (
            "messages",
            [VERCEL],
            [
                assistant([{"type": "tool-call", **VERCEL}]),
                {"role": "tool", "content": [{"type": "tool-result", **VERCEL, "output": "clear"}]},
            ],
            {"text": "Sunny."},
        ),
        (
            "contents",
            CALLED,
            [GEMINI, {"role": "user", "parts": [{"functionResponse": {"response": "clear"}}]}],
            {"candidates": [{"content": {"parts": [{"text": "Sunny."}]}}]},
        ),
    ],
    ids=["OpenAI", "Anthropic", "Responses", "Vercel", "Gemini without ids"],
)
def test_each_librarys_messages_are_read(new_session, key, output, resent, last):
    first, second = ({"system": "Be brief.", key: [ASKED, *more]} for more in ([], resent))
    conversation = one(*observations((first, output), (second, last)))
    assert outline(conversation) == OUTLINE
    payloads(new_session, conversation)


def test_failed_calls_and_retries_leave_the_reply_that_was_used():
    opening = STEPS[0][0]
    rows = observations((opening, None), STEPS[0], (opening, "No idea."), STEPS[1])
    assert outline(one(*rows)) == OUTLINE
    assert notes(*rows) == ["left out messages replaced by an edit or a retry: 1"]


def test_a_trimmed_or_masked_window_and_new_system_text_lose_no_history():
    dated, masked = {**SYSTEM, "content": "It is May."}, {**RESULT, "content": "[cleared]"}
    again = user("Again?")
    rows = observations(
        *STEPS,
        ([SYSTEM, CALLED, masked, ANSWERED, again], ANSWERED),
        ([dated, ANSWERED, again], ANSWERED),
    )
    twice = ["user: Again?", "assistant: Sunny."] * 2
    assert outline(one(*rows)) == ["system: It is May.", *OUTLINE[1:], *twice]


def test_side_calls_and_sub_agents_are_children():
    long = [user("Look."), assistant("Where?")] * 4
    main, *children = conversations(
        *observations(
            ("Give a title.", "Weather"),
            STEPS[0],
            ("", "clear", {"type": "TOOL"}),
            (long, "Up.", {"parentObservationId": "2"}),
            ([SYSTEM, ASKED, CALLED, RESULT, user("Summarize.")], "Asked."),
            STEPS[1],
        )
    )
    assert outline(main) == OUTLINE
    assert [(outline(child)[-1], child.parent_id) for child in children] == [
        (f"assistant: {text}", main.id) for text in ("Weather", "Up.", "Asked.")
    ]


def test_turns_join_across_traces_but_a_shared_opening_joins_nothing():
    shots = [user("2+2?"), assistant("4"), user("Hi.")]
    calls = [(shots, "Hello."), (shots, "Hello.")]
    calls += [([*shots, assistant("Hello."), user(name)], f"Hi, {name}") for name in "AB"]
    found = conversations(*observations(*((*c, {"traceId": f"t{n}"}) for n, c in enumerate(calls))))
    assert sorted(outline(each)[4:] for each in found) == [
        [f"user: {name}", f"assistant: Hi, {name}"] for name in "AB"
    ]
    assert not any(each.parent_id for each in found)


def test_two_sessions_are_never_joined():
    calls = (
        (*step, {"traceId": id, "sessionId": id}) for step, id in zip(STEPS, "ab", strict=True)
    )
    assert [len(each.messages) for each in conversations(*observations(*calls))] == [5, 3]


def test_a_history_that_the_provider_holds_is_followed():
    reply = {"object": "response", "id": "r1", "output": [ANSWERED]}
    more = {"input": "Again?", "previous_response_id": "r1"}
    rows = observations(STEPS[0], ([RESULT], reply), (more, "Yes."))
    assert outline(one(*rows)) == [*OUTLINE, "user: Again?", "assistant: Yes."]


def parts(role, **part):
    return {"role": role, "parts": [part]}


PARTS = [
    parts("user", type="text", content="Weather?"),
    parts("assistant", type="tool_call", id=ID, name="sky", arguments={"at": 1}),
    parts("tool", type="tool_call_response", id=ID, response="clear"),
    parts("assistant", type="text", content="Sunny."),
]


def chat(count, encode=json.dumps):
    return {
        "gen_ai.system_instructions": encode([{"type": "text", "content": "Be brief."}]),
        "gen_ai.tool.definitions": encode([{"type": "function", "name": "sky"}]),
        "gen_ai.input.messages": encode(PARTS[:count]),
        "gen_ai.output.messages": encode([PARTS[count]]),
    }


@pytest.mark.parametrize("encode", [json.dumps, list], ids=["as text", "structured"])
def test_genai_spans_join_in_any_order(new_session, encode):
    agent = export(0, {"gen_ai.operation.name": "invoke_agent", **chat(1)})
    conversation = one(export(2, chat(3, encode)), export(1, chat(1, encode)), agent)
    assert outline(conversation) == OUTLINE
    assert conversation.tools == [{"type": "function", "function": {"name": "sky"}}]
    assert conversation.time.isoformat() == "2026-01-02T03:04:06+00:00"
    payloads(new_session, conversation)


def test_the_last_calls_results_come_from_the_tools_spans():
    tool = {
        "gen_ai.tool.name": "sky",
        "gen_ai.tool.call.id": ID,
        "gen_ai.tool.call.result": "clear",
    }
    assert outline(one(export(1, chat(1)), export(2, tool))) == OUTLINE[:-1]


def dotted(prefix, value):
    if isinstance(value, str):
        return {prefix: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {k: v for key, item in items for k, v in dotted(f"{prefix}.{key}", item).items()}


def test_the_earlier_conventions_are_read():
    sent, reply = STEPS[1]
    bodies = [(f"gen_ai.{message['role']}.message", message) for message in sent]
    bodies.append(("gen_ai.choice", {"index": 0, "message": {"content": "Sunny."}}))
    events = [{"name": name, "attributes": pairs(body)} for name, body in bodies]
    logs = [{"spanId": "1", "eventName": name, "body": typed(body)} for name, body in bodies]
    wrapped = [{"message": message} for message in (*sent, reply)]
    for records in (
        [export(1, {}, events=events)],
        [export(1, {}), {"resourceLogs": [{"scopeLogs": [{"logRecords": logs}]}]}],
        [export(1, dotted("gen_ai.prompt", sent) | dotted("gen_ai.completion", [reply]))],
        [
            export(
                1,
                dotted("llm.input_messages", wrapped[:-1])
                | dotted("llm.output_messages", wrapped[-1:]),
            )
        ],
    ):
        assert outline(one(*records)) == OUTLINE


def test_a_trace_without_messages_says_why():
    assert faults(export(1, {"http.method": "GET"})) == [("", "its spans hold no model calls")]
    ((_, reason),) = faults(export(1, {"gen_ai.request.model": "gpt-5"}))
    assert reason.startswith("model calls that were recorded without their messages: 1")


@pytest.mark.parametrize(
    ("attributes", "fields"), [({"gen_ai.response.id": "r"}, {}), ({}, {"parentSpanId": "1"})]
)
def test_the_sdks_own_span_of_a_recorded_call_is_no_fault(attributes, fields):
    recorded = {
        "gen_ai.response.id": "r",
        "gen_ai.system.instructions": "Be brief.",
        "gen_ai.input.messages": json.dumps([ASKED]),
    }
    bare = export(2, {"gen_ai.request.model": "gpt-5", **attributes}, **fields)
    assert outline(one(export(1, recorded), bare)) == OUTLINE[:2]
