"""The shapes that Codex 0.177 sends, in small. `make test-clients` runs the client itself."""

from itertools import count

from ctxgc.models import Session
from tests.build import filler
from tests.items import calls, output, says
from tests.upstream import responses_says

HEADERS = {"session-id": "01a2c57a", "thread-id": "01a2c57a", "X-Ctxgc-Budget": "3000"}


def test_a_compaction_in_mid_turn_renews_its_ids_and_order_and_keeps_the_session(http, upstream):
    ids = count()

    def message(role, text):
        content = [{"type": "input_text", "text": text}]
        return {"type": "message", "id": f"msg_{next(ids)}", "role": role, "content": content}

    def opening():
        tools = [{"type": "namespace", "name": "functions", "tools": []}]
        return [
            {
                "type": "additional_tools",
                "id": f"at_{next(ids)}",
                "role": "developer",
                "tools": tools,
            },
            message("developer", "You are Codex."),
            message("developer", "<permissions>Read only.</permissions>"),
            message("user", "<environment_context><cwd>/work</cwd></environment_context>"),
        ]

    def ask(items, *replies):
        upstream.script = [responses_says([each | {"id": None}]) for each in replies]
        body = {"model": "m", "store": False, "stream": True, "input": items}
        assert http.post("/proxy/openai/v1/responses", json=body, headers=HEADERS).is_success

    first, second = message("user", "Audit the notes."), message("user", "And the logs.")
    items = [*opening(), first, second]
    for window in range(2):
        for n in range(3 * window, 3 * window + 3):
            ask(items, calls(n))
            items += [calls(n) | {"id": None}, output(calls(n), filler(900, n))]
        summary = filler(80, 50 + window)
        ask([*items, message("user", "Write a handoff summary.")], says(50 + window, summary))
        tools, instructions, *context = opening()
        handoff = message("user", f"Another model produced a summary of its work:\n{summary}")
        items = [tools, instructions, first, *context, second, handoff]
    recall = calls(98, name="ctxgc_search", arguments='{"keywords": "amber"}')
    ask(items, recall, calls(99))
    with_recall = upstream.requests[-1]["input"]
    ask([*items, calls(99) | {"id": None}, output(calls(99), "ok")], says(100, "Done."))

    assert with_recall[-3:-1] == [handoff, recall | {"id": None}]
    assert upstream.requests[-1]["input"][:-2] == with_recall
    assert Session.objects.get().runs.filter(kind="compaction").count() == 2
