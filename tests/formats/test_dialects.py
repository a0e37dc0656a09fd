import re
from pathlib import Path

import pytest
from django.conf import settings

import ctxgc
from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects.interface import DialectModule
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.proxy.app import COLLECTED


@pytest.mark.parametrize("dialect", Dialect)
def test_every_dialect_has_a_whole_module_of_its_own(dialect):
    module = DIALECTS[dialect]
    assert module.__name__ == f"ctxgc.formats.dialects.{dialect}"
    names = {*DialectModule.__annotations__, *(n for n in vars(DialectModule) if n[0] != "_")}
    assert names <= set(vars(module))
    assert module.read_message({"role": "user", "content": "Hi."}).dialect is dialect
    assert not module.reply_reader().ended
    assert dialect.restricts_system_messages in (True, False)


@pytest.mark.parametrize("dialect", Dialect)
def test_every_dialect_has_a_route_and_a_setting_for_its_upstream(dialect):
    assert dialect in COLLECTED.values()
    assert DIALECTS[dialect].PROVIDER.name in settings.UPSTREAMS


def test_no_code_outside_the_dialects_asks_which_one_it_has():
    member = rf"""(Dialect\.[A-Z]|["']({"|".join(Dialect)})["'])"""
    comparison = re.compile(rf"(\bis|\bis not|[=!]=|\bcase) {member}")
    exempt = ("dialects", "launch")  # an agent's own settings name providers in the same words
    sources = [p for p in Path(ctxgc.__file__).parent.rglob("*.py") if p.parent.name not in exempt]
    assert [path for path in sources if comparison.search(path.read_text())] == []
