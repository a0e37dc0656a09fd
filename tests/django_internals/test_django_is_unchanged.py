"""What `ctxgc/django_internals` takes for granted about Django's private parts."""

import inspect

import pytest
from django.core.handlers.asgi import ASGIHandler
from django.db import connection

from ctxgc.django_internals.handler import OneThreadHandler
from ctxgc.models import Part


def test_our_handler_sets_up_all_that_djangos_does():
    def state(handler):
        return {
            name: [type(hook.__self__) for hook in value] if isinstance(value, list) else None
            for name, value in vars(handler).items()
        }

    usual = ASGIHandler.__new__(ASGIHandler)
    usual.load_middleware(is_async=False)
    assert state(OneThreadHandler()) == state(usual), "Update django_internals/handler.py"


def test_the_compiler_has_what_prepared_queries_read(db):
    compiler = Part.objects.select_related("message").query.get_compiler("default")
    compiler.as_sql()
    (joined,) = compiler.klass_info["related_klass_infos"]
    found = (
        {"model", "select_fields"} - compiler.klass_info.keys(),
        {len(column) for column in compiler.select},
        list(inspect.signature(compiler.apply_converters).parameters),
        {"model", "select_fields", "local_setter"} - joined.keys(),
    )
    expected = (set(), {3}, ["rows", "converters"], set())
    assert found == expected, "Update django_internals/prepared.py"


@pytest.mark.usefixtures("db", "postgresql")
def test_the_pool_calls_our_hook_for_a_new_connection():
    with connection.cursor() as cursor:
        cursor.execute("SHOW random_page_cost")
        assert cursor.fetchone() == ("1.1",), "Update django_internals/postgresql/base.py"
