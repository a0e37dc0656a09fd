import json
import sys

import pytest
from django.db import connections

from ctxgc.management.cli import main
from tests.build import rounds, system, user


class Result:
    def __init__(self, status, out, err):
        self.status, self.out, self.err = status, out, err

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def ctxgc(db, capsys, monkeypatch):
    """Runs a command in this process, on the test's database."""
    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "tests.settings")
    monkeypatch.setattr(connections, "close_all", lambda: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["ctxgc", *map(str, arguments)])
        status, message = 0, ""
        try:
            main()
        except SystemExit as exit:
            status, message = (
                (1, f"{exit.code}\n") if isinstance(exit.code, str) else (exit.code, "")
            )
        out, err = capsys.readouterr()
        return Result(status, out, err + message)

    return run


@pytest.fixture
def recording(tmp_path):
    path = tmp_path / "run.json"
    path.write_text(json.dumps({"messages": [system("Be careful."), user("Go."), *rounds(30)]}))
    return path
