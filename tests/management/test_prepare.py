import sqlite3

import pytest

from ctxgc.errors import Refused
from ctxgc.ops.migrate import prepare_database


@pytest.mark.sqlite
def test_a_sqlite_that_is_too_old_is_named_before_anything_is_written(db, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(Refused, match=r"3\.35 or later"):
        prepare_database()
