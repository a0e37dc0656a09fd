"""What the parsers let through can be stored, sent, shown and searched."""

import json

import pytest
from django.db import transaction
from hypothesis import strategies as st

from ctxgc.engine.policy import Policy
from ctxgc.engine.values import Dialect
from ctxgc.formats import archive
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.sources import FileContent, InputFile
from ctxgc.imports.exports import archive_rows
from ctxgc.imports.files import Importer, import_sources
from ctxgc.search import search as find
from ctxgc.sessions.policies import save_policy
from tests.build import OPERATOR, body
from tests.fuzz import samples
from tests.fuzz.search import damaged, search, spliced


@pytest.mark.parametrize("kind", ["logs", "requests", "archive"])
def test_imports(world, owner, kind):
    def store(values):
        if kind == "archive":  # with a checksum that fits, or none would get far
            entries = (entry for row in values if isinstance(row, dict) for entry in row.items())
            content = "".join(
                archive.render(archive.ArchiveRow(*each, "") for each in entries)
            ).encode()
        else:
            content = "\n".join(map(json.dumps, values)).encode()
        with transaction.atomic():
            source = FileContent(InputFile("file", "file"), iter([content]))
            for done in import_sources([source], Importer(owner, OPERATOR)):
                if session := getattr(done, "session", None):
                    dumps([body(session, dialect) for dialect in Dialect]).encode()
                    assert world.ask("viewer", "GET", f"/sessions/{session.id}/").status_code == 200
            transaction.set_rollback(True)

    rows = "".join(archive.render(archive_rows(world.session))).replace(world.session.id, "a" * 12)
    files = {
        "logs": samples.LOGS,
        "requests": [[request] for request in samples.REQUESTS.values()],
        "archive": [json.loads(rows)[1:-1]],
    }
    search(damaged(files[kind]), store, share=2)


def test_policies(db):
    stored = transaction.atomic(lambda settings: save_policy("mine", settings))
    search(damaged([Policy(tool_max_depths={"a": 1}).model_dump()]), stored, share=0.5)


def test_searches(world):
    search(spliced(samples.QUERIES) | st.text(), transaction.atomic(lambda text: find(text, None)))
