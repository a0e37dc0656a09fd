"""Real clients, in a clean environment, against a scripted model on loopback."""

import subprocess

import pytest

from ctxgc.agent.views import snippets
from ctxgc.models import Exchange
from tests.clients.clients import CLIENTS, INSTALLED
from tests.clients.model import Model, says, text_of, tokens_in, write_files
from tests.processes import CTXGC
from tests.scripted import Provider


def run(client, command, **more):
    done = subprocess.run(
        command,
        env=client.environment() | more,
        cwd=client.work,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def work(kind, folder, launcher=(), **more):
    """The whole task, with each command behind `launcher`. Returns the model."""
    with Provider() as provider:
        client = kind(folder, provider.url)
        write_files(client.work)
        model = provider.default = Model(client)
        for command in client.commands():
            model.compacting = "/compact" in command
            output = run(client, [*launcher, *command], **more)
    assert "quartz heron nineteen" in output
    assert "ctxgc_" not in output + "".join(map(str, provider.headers)) + str(provider.paths)
    return model


@pytest.mark.parametrize("kind", CLIENTS.values(), ids=CLIENTS)
def test_a_long_task_through_ctxgc_run(kind, install, tmp_path):
    ctxgc = install()
    launcher = [*CTXGC, "run", "--budget", str(kind.budget), "--"]
    try:
        model = work(kind, tmp_path / "with", launcher, CTXGC_HOME=str(ctxgc.home))
    finally:
        ctxgc.run("stop")
    alone = work(kind, tmp_path / "none")

    sessions = ctxgc.sql("SELECT relation FROM ctxgc_session ORDER BY relation")
    assert sessions == [("",), *[("subagent",)] * kind.subagents]
    assert ctxgc.sql("SELECT fault FROM ctxgc_exchange WHERE fault != '' OR status != 200") == []
    assert {turn.status for turn in (*model.turns, *model.side_calls)} == {200}
    assert len(model.turns) > 40
    assert all(turn.task in text_of(turn.request) for turn in model.turns)
    assert model.recalled
    ((collections,),) = ctxgc.sql("SELECT count(*) FROM ctxgc_run WHERE kind = 'collection'")
    largest = [max(tokens_in(turn.request) for turn in each.turns) for each in (model, alone)]
    share = model.cost() / alone.cost()
    print(
        f"{len(model.turns)} turns, {collections} collections, largest {largest}, cost {share:.2f}"
    )
    assert collections > 1
    assert largest[0] <= kind.budget
    assert share < 1


@pytest.mark.parametrize("name", [name for name, kind in CLIENTS.items() if kind.hello is not None])
def test_the_recipe_on_the_connect_page(name, server, new_token, upstream, tmp_path):
    client, secret = CLIENTS[name](tmp_path, upstream.url), new_token()
    upstream.default = lambda request: says(request, "Hello to you.", [])
    (recipe,) = (each for each in snippets(server, secret) if each.name == name)
    (client.work / "node_modules").symlink_to(INSTALLED / "node_modules")
    program = {
        "bash": ["bash", "-c"],
        "python": ["python", "-c"],
        "javascript": ["node", "--input-type=module", "-e"],
    }[recipe.language]
    run(client, [*program, f"{recipe.text} {client.hello}"])
    assert set(Exchange.objects.values_list("status", "fault")) == {(200, "")}
    assert Exchange.objects.count() == len(upstream.requests)
    assert all("made-up" in str(each) and secret not in str(each) for each in upstream.headers)
