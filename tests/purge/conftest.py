import json

import pytest
from django.db import connection
from starlette.datastructures import Headers

from ctxgc.accounts.tokens import create_token
from ctxgc.engine.values import Dialect
from ctxgc.formats.resent import ResentMessages
from ctxgc.formats.sources import InputFile, unpack_file
from ctxgc.imports.files import Importer, import_sources
from ctxgc.models import Exchange
from ctxgc.proxy import exchanges
from ctxgc.proxy.headers import read_options
from ctxgc.sessions.setup import Setup
from tests.build import OPERATOR
from tests.purge.scanning import files_with


@pytest.fixture(autouse=True)
def _folders(settings, tmp_path):
    settings.DATA_FOLDER, settings.WORKING_DIR = tmp_path / "data", tmp_path / "working"
    settings.DATA_FOLDER.mkdir(exist_ok=True)


@pytest.fixture
def on_disk(transactional_db, request):
    """As `files_with`, with the files of PostgreSQL's tables and indexes."""

    def scan(*texts, folders=()):
        if connection.vendor == "postgresql":
            (server := request.getfixturevalue("suite_server")).sql("CHECKPOINT")
            with connection.cursor() as cursor:
                cursor.execute("SELECT oid FROM pg_database WHERE datname = current_database()")
                folders = [*folders, server.folder / "data" / "base" / str(cursor.fetchone()[0])]
        return files_with(*texts, folders=folders)

    return scan


@pytest.fixture
def resend(owner):
    """Takes a history in as the proxy does, and gives the context that would be sent."""
    token = create_token(owner, "resender", "agent")[0]

    def send(*messages, key="", dialect=Dialect.OPENAI, **setup):
        resent = ResentMessages(list(messages), dialect)
        options = read_options(Headers({"x-ctxgc-session": key}))
        return exchanges.begin(Exchange(token=token), options, resent, Setup(**setup)).context

    return send


@pytest.fixture
def load(owner, tmp_path):
    """Imports a file with this content."""

    def load(content, name="log.json"):
        path = tmp_path / name
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return list(
            import_sources(unpack_file(InputFile(name, name), path), Importer(owner, OPERATOR))
        )

    return load
