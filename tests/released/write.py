"""Keeps a small installation as this version writes it: `python -m tests.released.write NAME`.

Run it for each release that has new migrations, and never change what an earlier one left.
"""

import gzip
import json
import shutil
import sys
import tempfile
from pathlib import Path

import httpx2

from tests.installation import Installation
from tests.scripted import Provider

# What was purged is recognised only under the key that it was purged with.
SECRET_KEY = "a made-up key for the released test data"


def history():
    yield {"role": "system", "content": "Be careful."}
    yield {"role": "user", "content": "Mend INV-20931 at the café. a\0b half \ud83d", "own": [None]}
    for n in range(14):
        function = {"name": "read_file", "arguments": json.dumps({"path": f"src/tax_{n}.py"})}
        call = {"id": f"c{n}", "type": "function", "function": function}
        lines = (f"    total_{n} = add_rate(total_{n}, region_{k}, rounding)" for k in range(20))
        yield {"role": "assistant", "content": f"The cause is in file {n}.", "tool_calls": [call]}
        yield {"role": "tool", "tool_call_id": f"c{n}", "content": "\n".join(lines)}
    yield {"role": "user", "content": "The password is hunter-7731-tulip."}


def talk_through_the_proxy(installation):
    token = installation.run("token", "create", "bot").strip()
    request = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello, tulip."}]}
    with Provider() as provider:
        server = installation.serve(CTXGC_OPENAI_UPSTREAM=provider.url)
        url = f"{server.url}/proxy/openai/v1/chat/completions"
        response = httpx2.post(url, json=request, headers={"X-Ctxgc-Token": token}, timeout=60)
        server.terminate()
        server.wait()
    return response.raise_for_status().headers["X-Ctxgc-Session-Id"]


def fill(installation):
    """Returns the commands whose output a later version has to repeat."""
    run, folder = installation.run, installation.folder
    proxied = talk_through_the_proxy(installation)
    (folder / "run.json").write_text(json.dumps({"messages": list(history())}))
    (folder / "own.toml").write_text("keep_last_n_messages = 2\n")
    (folder / "secret").write_text("hunter-7731-tulip")
    run("policy", "import", "own.toml", "--name", "own")
    imported = run("import", "run.json", "--policy", "own", "--budget", 3_000, "--json")
    session = json.loads(imported)["sessions"][0]["id"]
    run("purge", "--string-file", "secret", "--yes")
    run("state", session, "PINNED", "--messages", 4)
    run("state", session, "PRUNED", "--messages", 6)
    run("summarize", session)
    run("undo", session)
    run("collect", session, "--budget", 2_500)
    return session, [["context", session], ["export", session], ["export", proxied]]


def main(name):
    kept = Path(__file__).parent / name
    with (
        tempfile.TemporaryDirectory() as folder,
        Installation(Path(folder), CTXGC_SECRET_KEY=SECRET_KEY) as made,
    ):
        session, commands = fill(made)
        kept.mkdir()
        outputs = [[command, json.loads(made.run(*command))] for command in commands]
        expected = {"session": session, "outputs": outputs}
        (kept / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode()))
        archive = made.run("export", session, "--format", "archive")
        (kept / "archive.json.gz").write_bytes(gzip.compress(archive.encode()))
        made.run("backup", "backup.gz")
        shutil.copyfile(made.folder / "backup.gz", kept / "backup.gz")
        made.sql("VACUUM")
        database = (made.home / "ctxgc.sqlite3").read_bytes()
        (kept / "ctxgc.sqlite3.gz").write_bytes(gzip.compress(database))


if __name__ == "__main__":
    main(sys.argv[1])
