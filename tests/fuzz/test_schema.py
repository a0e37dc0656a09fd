"""Schemathesis, against the API of a server on loopback."""

import os
import subprocess

from tests.fuzz.search import SECONDS

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)


def test_no_request_gives_a_server_error_or_an_answer_outside_the_schema(
    server, world, tmp_path, caplog
):
    # Made-up ids would get no further than a 404, and a purge would end the session.
    (tmp_path / "schemathesis.toml").write_text(f'[parameters]\n"path.id" = "{world.session.id}"\n')
    done = subprocess.run(
        [
            *(os.environ["SCHEMATHESIS"], "run", f"{server}/api/v1/openapi.json"),
            *("--header", f"Authorization: Bearer {world.secrets['operator token']}"),
            *("--checks", CHECKS, "--phases", "coverage,fuzzing", "--max-examples", "20"),
            *("--exclude-path", "/api/v1/purges", "--max-time", str(round(20 * SECONDS))),
            *("--max-redirects", "0", "--continue-on-failure", "--no-color"),
        ],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300 + 20 * SECONDS,
    )
    print(done.stdout[-600:])
    assert done.returncode == 0, done.stdout + done.stderr
    assert not [record for record in caplog.records if record.exc_info]
