"""A real MCP client, on both transports."""

import asyncio

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from ctxgc.llm.tools import TOOLS
from tests.build import part, user
from tests.processes import CTXGC, environment

PIN = ("set_part_pruning_state", {"part_ids": [1], "new_state": "PINNED"})
RECALL = ("recall", {"part_ids": [1]})


async def talk(transport, *calls):
    async with Client(transport) as client:
        assert [tool.name for tool in (await client.list_tools()).tools] == list(TOOLS)
        results = [await client.call_tool(*call) for call in calls]
    return [(result.is_error, result.content[0].text) for result in results]


def over_http(server, secret, session, *calls):
    async def go():
        headers = {"Authorization": f"Bearer {secret}", "X-Ctxgc-Session": session.id}
        async with httpx2.AsyncClient(headers=headers) as http:
            return await talk(streamable_http_client(f"{server}/mcp", http_client=http), *calls)

    return asyncio.run(go())


def test_over_http_a_token_does_what_its_role_allows(server, new_session, new_token):
    session = new_session(user("The rule."))
    assert httpx2.post(f"{server}/mcp", json={}).status_code == 401
    assert over_http(server, new_token("agent"), session, RECALL) == [
        (True, f"no session has the id {session.id!r}")
    ]
    assert [
        failed for failed, _ in over_http(server, new_token("viewer"), session, RECALL, PIN)
    ] == [False, True]
    pinned, mistaken = over_http(
        server, new_token("operator"), session, PIN, ("recall", {"part_ids": [9]})
    )
    assert (pinned[0], part(session, 1).state) == (False, "PINNED")
    assert mistaken == (True, "the session has no part 9; its parts are 1 to 1")


def test_over_standard_input(installation, new_session, tmp_path):
    program = StdioServerParameters(
        command=CTXGC[0],
        args=[*CTXGC[1:], "mcp", new_session(user("The rule.")).id],
        env=environment(installation.home, **installation.settings),
    )
    with (tmp_path / "stderr").open("w") as errors:
        results = asyncio.run(talk(stdio_client(program, errors), RECALL))
    assert results == [(False, "[part 1 of message 1, user text]\nThe rule.")]
