"""kill -9 of the server and of an import. A worker's is in test_workers.py."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from ctxgc.engine.values import Dialect
from ctxgc.models import Part, Session
from ctxgc.sessions.append import LONG_CHARS, MESSAGE_CHARS
from ctxgc.sessions.history import export_json
from tests.build import assistant, user
from tests.faults.agents import Proxied, check_data
from tests.faults.doomed import doomed


def stored(text):
    return Part.objects.filter(text=text).count()


def test_a_server_killed_around_its_commits_loses_and_doubles_nothing(
    installation, upstream, new_token, fleet_at
):
    installation.settings["CTXGC_OPENAI_UPSTREAM"] = upstream.url
    server = installation.serve(program=doomed("before", "Cut off."))
    port = urlsplit(server.url).port
    fleet = fleet_at(server.url, new_token(), writers=2, proxied=1)
    proxied = Proxied("own", fleet.http)

    def work():
        fleet.writer.append(user("Cut off."))
        fleet.writer.append(user("Never acknowledged."))
        proxied.turn()
        proxied.turn("this.")
        proxied.turn()

    with fleet.working(), ThreadPoolExecutor(1) as thread:
        working = thread.submit(work)
        assert (server.wait(120), stored("Cut off.")) == (-signal.SIGKILL, 0)
        for text in ("Never acknowledged.", "Reply to this."):
            server = installation.serve(port=port, program=doomed("after", text))
            assert (server.wait(120), stored(text)) == (-signal.SIGKILL, 1)
        installation.serve(port=port)
        working.result()
    fleet.proxied.append(proxied)
    fleet.check()
    check_data()


def test_an_import_that_was_killed_is_finished_by_running_it_again(installation):
    histories = [
        [(assistant if n % 2 else user)(f"Message {n} of {chat}.") for n in range(length)]
        for chat, length in enumerate([LONG_CHARS // MESSAGE_CHARS] * 2 + [4, 4])
    ]
    path = installation.folder / "chats.jsonl"
    path.write_text("".join(json.dumps({"messages": each}) + "\n" for each in histories))

    killed = installation.attempt("import", path, program=doomed("before", "Message 3 of 3."))
    assert (killed.returncode, Session.objects.count()) == (-signal.SIGKILL, 2)
    check_data()

    report = json.loads(installation.run("import", path, "--json"))["sessions"]
    assert [entry["added"] for entry in report] == [0, 0, 4, 4]
    sessions = Session.objects.in_bulk()
    exported = [
        export_json(sessions.pop(entry["id"]), Dialect.OPENAI)["messages"] for entry in report
    ]
    assert (exported, sessions) == (histories, {})
    check_data()
