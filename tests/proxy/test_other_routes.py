"""The SDKs' calls that are no turn of a conversation."""

import anthropic
import openai
import pytest

from ctxgc.models import Session
from ctxgc.purge.requests import purge_string
from ctxgc.purge.work import run_purge
from tests.build import OPERATOR, user

pytestmark = pytest.mark.sqlite  # they are about the wire, which no database changes

SECRET = "tulip-9f8e7d6c5b4a"


@pytest.fixture
def sdk(server, token, upstream):
    url, headers = f"{server}/proxy/openai/v1", {"X-Ctxgc-Token": token}
    with openai.OpenAI(base_url=url, api_key="theirs", default_headers=headers, max_retries=0) as c:
        yield c


def test_with_the_callers_key_any_call_passes_through(sdk, server, token, upstream):
    claude = anthropic.Anthropic(
        base_url=f"{server}/proxy/anthropic", api_key="k", default_headers={"X-Ctxgc-Token": token}
    )
    upstream.script = [(200, {"id": "found"})] * 4
    assert sdk.models.retrieve("ft:gpt-4o:team::1").id == "found"
    assert sdk.responses.retrieve("resp_1").id == "found"
    assert sdk.files.create(file=("a.bin", b"\xff\x00"), purpose="batch").id == "found"
    assert claude.models.retrieve("claude-x").id == "found"
    paths = ["models/ft:gpt-4o:team::1", "responses/resp_1", "files", "models/claude-x"]
    assert upstream.paths == [f"/v1/{path}" for path in paths]
    assert b"\xff\x00" in upstream.requests[2]["content"]
    assert not Session.objects.exists()


def test_the_servers_key_serves_for_models_and_not_for_the_account(
    sdk, token, upstream, monkeypatch
):
    monkeypatch.setenv("CTXGC_OPENAI_API_KEY", "the-servers")
    sdk = sdk.with_options(api_key=token)
    upstream.script = [(200, {"id": "found"})]
    assert sdk.models.retrieve("gpt-4o").id == "found"
    for call in (sdk.files.list, sdk.chat.completions.list, lambda: sdk.models.delete("m")):
        with pytest.raises(openai.PermissionDeniedError, match="own key"):
            call()
    assert [each["Authorization"] for each in upstream.headers] == ["Bearer the-servers"]


def test_a_password_in_the_upstreams_url_does_not_open_the_account(sdk, upstream, settings):
    settings.UPSTREAMS = {"openai": upstream.url.replace("//", "//name:word@")}
    with pytest.raises(openai.PermissionDeniedError):
        sdk.files.list()


def test_no_path_leads_out_of_the_providers_api(http, upstream):
    for path in ("openai/v1/models/%2e%2e/files", "openai/v1/models/%252e", "anthropic/api/tags"):
        assert http.get(f"/proxy/{path}", headers={"X-Api-Key": "k"}).status_code == 404
    assert upstream.requests == []


def test_a_purged_string_goes_out_in_no_call(sdk, ask, upstream):
    ask(user(f"It is {SECRET}."))
    run_purge(purge_string(SECRET, Session.objects.get().id, OPERATOR))
    upstream.script = [(200, {"data": [{"embedding": [1.0]}]})] * 2
    sdk.embeddings.create(model="m", input=[f"Find {SECRET}."])
    sdk.files.create(file=("a.txt", f"{'[' * 500} {SECRET}".encode()), purpose="batch")
    with pytest.raises(openai.BadRequestError, match="purged"):
        sdk.models.list(extra_query={"q": SECRET})
    assert (len(upstream.requests), SECRET in str(upstream.requests[1:])) == (3, False)


def test_a_websocket_is_answered_with_426(http):
    headers = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert http.get("/proxy/openai/v1/responses", headers=headers).status_code == 426
