"""Looking for text wherever it could be, with no knowledge of the models."""

import base64
import subprocess
from pathlib import Path
from urllib.parse import quote

from django.conf import settings
from django.db import connection

from ctxgc.engine.values import Dialect
from ctxgc.formats.jsontext import dumps
from ctxgc.imports.exports import EXPORT_FORMATS, export_to_file
from ctxgc.models import Session
from ctxgc.ops.doctor.data import check_session
from ctxgc.purge import requests
from ctxgc.purge.work import run_purge
from ctxgc.sessions.earlier_payloads import earlier_payload
from ctxgc.sessions.payload import next_payload
from tests.build import OPERATOR
from tests.providers import check_anthropic, check_openai

# Its words are each taken for a name, and no summarizer redacts it.
SECRET = "Zq7wombat91/Kx4ferret52+Vb8lemur63"
PIECES = ("zq7wom", "wombat91", "ferret52", "lemur63")
KEY = "sk-Vq3/x8Lr+T0bWm7Ze2Hc9Ky5Nd1Fg6Ju4Ps/Ao8Xi3Bt+7Cw0Ek5Rn2Ml9Yv6D"


def runs_of(*texts):
    """Every twenty characters in a row."""
    return [text[at : at + 20] for text in texts for at in range(max(len(text) - 19, 1))]


def encoded(string):
    """Percent-encoded, and in base64 of both alphabets at each alignment."""
    forms = [quote(string, safe="")]
    for before in ("", "u:", "user"):
        data = f"{before}{string}\n".encode()
        forms += [base64.b64encode(data).decode(), base64.urlsafe_b64encode(data).decode()]
    return forms


def columns_with(*texts):
    """Each table and column, of any app or made in SQL, that holds one of these."""
    found = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names(cursor):
            cursor.execute(f"SELECT * FROM {connection.ops.quote_name(table)}")
            names = [column[0] for column in cursor.description]
            for row in cursor.fetchall():
                for name, value in zip(names, row, strict=True):
                    if any(text.lower() in str(value).lower() for text in texts):
                        found.add(f"{table.removeprefix('ctxgc_')}.{name}")
    return found


def files_with(*texts, folders=()):
    """Of SQLite's file and its log, and of the data and working folders and these."""
    folders = filter(None, (settings.DATA_FOLDER, settings.WORKING_DIR, *folders))
    paths = {path for folder in folders for path in folder.rglob("*") if path.is_file()}
    if connection.vendor == "sqlite":
        database = Path(connection.settings_dict["NAME"])
        paths |= {database, database.with_name(f"{database.name}-wal")}
    # In another process: closing a database's file here would drop this one's locks on it.
    command = ["grep", "-laiF", *(f"-e{text}" for text in texts), *filter(Path.exists, paths)]
    found = subprocess.run(command, input="", capture_output=True, text=True, env={"LC_ALL": "C"})
    assert found.returncode in (0, 1), found.stderr
    return {Path(line).name for line in found.stdout.splitlines()}


def outputs(session):
    """Every payload that it has or had, checked, and every export."""
    replies = session.messages.filter(role="assistant").values_list("number", flat=True)
    now = next_payload(session.id, sending=True)
    texts = []
    for context in (now, *(earlier_payload(session.id, number) for number in replies)):
        for dialect, check in (
            (Dialect.OPENAI, check_openai),
            (Dialect.ANTHROPIC, check_anthropic),
        ):
            check(body := context.render(dialect))
            texts.append(dumps(body))
    for format in EXPORT_FORMATS:
        with export_to_file(session.id, format) as file:
            texts.append(file.read().decode())
    return "\n".join(texts).lower()


def assert_gone(*texts):
    """From the rows and from all that is made of them, and every session is still sound."""
    assert not (found := columns_with(*texts) - _index_blocks()), found
    for session in Session.objects.all():
        assert not (findings := check_session(session.id)), findings
        assert session.payload_tokens == next_payload(session.id).payload.tokens
        said = outputs(session)
        assert not [text for text in texts if text.lower() in said]


def _index_blocks():
    """FTS5 is merged only outside a transaction, which most tests are in."""
    if not connection.in_atomic_block:
        return set()
    return {
        f"{index}_{end}" for index in ("words", "trigrams") for end in ("data.block", "idx.term")
    }


def done(purge):
    assert (run_purge(purge).status, purge.error) == ("done", "")
    return purge


def purge_string(string=SECRET, session=None):
    return done(requests.purge_string(string, session and session.id, OPERATOR))


def purge_parts(session, *ids):
    return done(requests.purge_parts(session.id, OPERATOR, part_ids=ids))


def purge_session(session, **options):
    return done(requests.purge_sessions([session.id], OPERATOR, **options))
