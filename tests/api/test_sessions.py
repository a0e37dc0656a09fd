import pytest

from ctxgc.models import Session
from tests.build import assistant, filler, rounds, system, user, work
from tests.providers import check_anthropic, openai_tokens

LONG = [user("Go."), *rounds(25)]


def test_append_pin_and_read_the_payload(api):
    path = api.session(budget=3000, model="gpt-4o")
    assert api.ok("POST", f"{path}/messages", {"messages": LONG})["ids"] == list(range(1, 52))
    assert LONG[2] not in api.ok("GET", f"{path}/context")["messages"]
    assert (
        api.ok("POST", f"{path}/state", {"state": "PINNED", "message_ids": [3]})["run"]["kind"]
        == "state"
    )
    payload = api.ok("GET", f"{path}/context")
    assert LONG[2] in payload["messages"]
    assert openai_tokens(payload) <= payload["tokens"] <= 3000
    check_anthropic(api.ok("GET", f"{path}/context?format=anthropic"))
    assert [part["id"] for part in api.ok("GET", f"{path}/parts?state=PINNED")["parts"]] == [3, 4]


def test_search_takes_its_options_blank(api):
    id = api.session(user("Pay INV-1.")).rpartition("/")[2]
    hit = {"session": id, "message_id": 1, "part_id": 1, "snippet": "Pay INV-1."}
    assert api.ok("GET", "/search?q=INV-1&session=&top_k=") == {"results": [hit]}
    assert api("GET", "/search?q=INV-1&top_k=0").status_code == 422


def test_history_comes_in_pages_equal_to_what_was_appended(api):
    messages = [user("a\x00 \ud83d") | {"x": [None]}, *LONG]
    url, read = f"{api.session(*messages)}/history?limit=20", []
    while url:
        page = api.ok("GET", url)
        read, url = read + page["messages"], page["next"]
    assert read == messages


def test_anthropic_messages_can_be_appended(api):
    path, request = (
        api.session(),
        {"system": "Be kind.", "messages": [user([{"type": "text", "text": "Hi."}])]},
    )
    api.ok("POST", f"{path}/messages", {**request, "format": "anthropic"})
    assert api.ok("GET", f"{path}/history?format=anthropic") == {**request, "next": None}


def test_an_append_with_a_used_key_stores_nothing(api):
    path, key = f"{api.session()}/messages", {"Idempotency-Key": "turn-1"}
    assert [api.ok("POST", path, {"messages": [user("ok")]}, **key)["ids"] for _ in range(2)] == [
        [1],
        [1],
    ]
    assert api("POST", path, {"messages": [user("other")]}, **key).status_code == 409
    assert api.ok("POST", path, {"messages": [user("ok")]})["ids"] == [2]


def test_preview_collect_log_and_undo(api):
    path = api.session(*LONG)
    plan = api.ok("GET", f"{path}/preview?budget=3000")
    done = api.ok("POST", f"{path}/collect", {"budget": 3000, "previewed": plan["version"]})
    records = api.ok("GET", f"{path}/runs/1/records?limit=1000")["records"]
    assert done["tokens"] == plan["tokens_after"]
    assert [(r["part_id"], r["fate"]) for r in records] == [
        (c["part_id"], c["fate"]) for c in plan["changes"]
    ]
    assert api("POST", f"{path}/collect", {"previewed": plan["version"]}).status_code == 409
    undone = api.ok("POST", f"{path}/undo")
    assert (undone["tokens"], undone["health"]) == (plan["tokens_before"], "ok")
    assert undone["run"]["settings_changed"] == {"budget": [3000, None]}
    assert [run["kind"] for run in api.ok("GET", "/log")["runs"]] == ["undo", "collection"]


def test_summaries_jobs_and_child_sessions(api):
    path = api.session(*LONG)
    job = api.ok("POST", f"{path}/summarize")
    work(Session.objects.get())
    assert api.ok("GET", f"{path}/jobs/{job['id']}")["status"] == "done"
    api.ok("PUT", f"{path}/summary", {"text": "By hand."})
    assert [s["source"] for s in api.ok("GET", f"{path}/summaries")["summaries"]] == [
        "extractive",
        "manual",
    ]
    child = api.session(user("Help."), parent=path.split("/")[-1])
    task, _, summary, *rest = api.ok("GET", f"{child}/context")["messages"]
    assert (task, rest) == (LONG[0], [*LONG[-10:], user("Help.")])
    assert "By hand." in summary["content"]
    api.ok("DELETE", f"{path}/summary")
    assert api.ok("GET", f"{path}/context")["messages"] == LONG


def test_every_list_is_the_same_in_pages_as_whole(api):
    path = api.session(*LONG, budget=3000)
    for text in ("One.", "Two.", "Three."):
        api.ok("PUT", f"{path}/summary", {"text": text})
        api.ok("POST", f"{path}/summarize")
        api.ok("POST", f"{path}/jobs/cancel")
    lists = {f"{path}/{name}": name for name in ("parts", "summaries", "jobs")}
    for start, name in {**lists, f"{path}/runs/1/records": "records", "/log": "runs"}.items():
        whole, read = api.ok("GET", f"{start}?limit=1000")[name], []
        url = f"{start}?limit={len(whole) // 2}"
        while url:
            page = api.ok("GET", url)
            read, url = read + page[name], page["next"]
        assert read == whole


def test_sessions_are_listed_in_pages_newest_first(api):
    ids = [api.session().split("/")[-1] for _ in range(3)]
    first = api.ok("GET", "/sessions?limit=2")
    rest = api.ok("GET", first["next"])
    assert ([s["id"] for s in first["sessions"] + rest["sessions"]], rest["next"]) == (
        ids[::-1],
        None,
    )


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "field"),
    [
        ("POST", "/sessions", {"budget": 0}, 422, "budget"),
        ("POST", "/sessions", {"budgett": 5}, 422, "budgett"),
        ("POST", "/sessions", {"policy": "best"}, 422, "policy"),
        ("POST", "/sessions", {"overrides": {"low_water": 9}}, 422, "overrides"),
        ("POST", "/sessions", "{not json", 400, "body"),
        ("POST", "/sessions", "[" * 100_000, 422, "body"),
        ("POST", "S/messages", {"messages": [user("ok"), {"role": "wizard"}]}, 422, "messages"),
        ("POST", "S/messages", {"messages": "hi"}, 422, "messages"),
        ("POST", "S/messages", {"messages": [user(filler(60_000))]}, 413, None),
        ("POST", "S/state", {"state": "KEPT", "part_ids": [1]}, 422, "state"),
        ("POST", "S/state", {"state": "PINNED", "part_ids": [1, 10**30]}, 422, "part_ids"),
        ("GET", "S/history?limit=0", None, 422, "limit"),
        ("GET", "/search", None, 422, "q"),
        ("GET", "/sessions/nope/context", None, 404, None),
        ("GET", "/nothing", None, 404, None),
        ("DELETE", "/sessions", None, 405, None),
    ],
    ids=range(16),
)
def test_an_error_has_one_shape_names_the_field_and_changes_nothing(
    api, settings, method, path, body, status, field
):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 200_000
    session = api.session(system("Be kind."), assistant("Hi."))
    before = list(Session.objects.values())
    response = api(method, path.replace("S/", f"{session}/"), body)
    assert (response.status_code, response.json()["error"]["field"]) == (status, field)
    assert response.json()["error"]["message"]
    assert list(Session.objects.values()) == before
