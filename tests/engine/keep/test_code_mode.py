import json
from itertools import chain

from tests.build import filler, user
from tests.engine.replaying import last_payload, step

PATCH = "*** Begin Patch\n*** Update File: src/{}.py\n+tools.send('x')\n*** End Patch"


def script(source, *output, status="completed"):
    heading = f"Script {status}\nWall time 0.4 seconds\nOutput:\n"
    return step("exec", "\n".join([heading, *output]), input=source)


def ran(output, code=0):
    return json.dumps({"chunk_id": "8ed40e", "exit_code": code, "output": output})


def test_the_note_lists_what_codexs_scripts_did():
    reads = (
        script(f'text(await tools.exec_command({{cmd: "cat {n}.txt"}}))', ran(filler(400, n)))
        for n in range(30)
    )
    note = last_payload(
        user("Go."),
        *script(f"const patch = {json.dumps(PATCH.format('a'))};\nawait tools.apply_patch(patch)"),
        *script(f"await tools.apply_patch(`{PATCH.format('b')}`)", "No file", status="failed"),
        *script("tools.exec_command({'cmd': 'git push', workdir: '/w'})", ran("Denied\n", 1)),
        *script('tools.exec_command({cmd: "rm c.py"}); tools.mcp__shop__refund({id: "R7"})'),
        *script("for (const cmd of all) await tools.exec_command({cmd})"),
        *chain(*reads),
        budget=6_000,
        keep_last_n_messages=2,
    ).note
    lines = [line.rpartition(" (part")[0] for line in note.splitlines() if line.startswith("- ")]
    assert "8ed40e" not in note
    assert lines == [
        "- apply_patch src/a.py → no output",
        '- apply_patch src/b.py → failed output "Failed: No file"',
        '- exec_command git push → exit 1 output "Denied"',
        "- exec rm c.py; mcp__shop__refund R7 → no output",
        "- exec_command arguments={cmd}) → no output",
    ]
