"""Model fields that can store any text, including NUL, on both databases."""

import re
from enum import StrEnum
from typing import Any

from django.db import models
from django.db.models.lookups import IContains, Regex

from ctxgc.django_internals.shared_column import ReadThroughShared
from ctxgc.engine.tokens import replace_surrogates
from ctxgc.formats import jsontext

# PostgreSQL refuses NUL. Two Unicode noncharacters stand in: one for it, one to escape both.
_ESCAPES = {"\x00": "\ufdd0", "\ufdd0": "\ufdd10", "\ufdd1": "\ufdd11"}
_UNESCAPES = {escaped: plain for plain, escaped in _ESCAPES.items()}
_PLAIN = re.compile("|".join(_ESCAPES))
_ESCAPED = re.compile("|".join(_UNESCAPES))


class AnyTextField(models.TextField[str, str]):
    """Text that may hold NUL. Half characters are replaced; a message's `raw` keeps them."""

    def get_prep_value(self, value: Any) -> Any:
        if value is None:
            return None
        text = str(value)
        if text.isascii() and "\x00" not in text:
            return text
        return _PLAIN.sub(lambda match: _ESCAPES[match[0]], replace_surrogates(text))

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> str | None:
        if value and ("\ufdd0" in value or "\ufdd1" in value):
            return _ESCAPED.sub(lambda match: _UNESCAPES[match[0]], value)
        return value


class AnyJSONField(models.Field[Any, Any]):
    """JSON stored as text, because JSON columns reorder keys and refuse NUL and half characters."""

    def get_internal_type(self) -> str:
        return "TextField"

    def get_prep_value(self, value: Any) -> str | None:
        return None if value is None else jsontext.dumps(value)

    def from_db_value(self, value: str | None, expression: Any, connection: Any) -> Any:
        if value == "{}":  # the common case, so skip parsing
            return {}
        return None if value is None else jsontext.loads(value)

    def value_to_string(self, obj: models.Model) -> Any:
        return self.value_from_object(obj)


class SharedTextField(ReadThroughShared, AnyTextField):
    pass


class SharedJSONField(ReadThroughShared, AnyJSONField):
    pass


@models.CharField.register_lookup
@models.TextField.register_lookup
class ContainsInAnyCase(IContains):
    """`icontains` for every script. SQLite, and PostgreSQL's C locale, fold only ASCII letters."""

    def as_sql(self, compiler: Any, connection: Any) -> Any:
        text = self.rhs
        if not isinstance(text, str) or text.isascii() or text.lower() == text.upper():
            return super().as_sql(compiler, connection)
        cases = (sorted({each, each.lower(), each.upper(), each.upper().lower()}) for each in text)
        pattern = "".join(f"(?:{'|'.join(map(re.escape, forms))})" for forms in cases)
        return compiler.compile(Regex(self.lhs, pattern))


def choices(values: type[StrEnum]) -> list[tuple[str, str]]:
    return [(value.value, value.value.replace("_", " ")) for value in values if value]


def enum_constraint(table: str, field: str, values: type[StrEnum]) -> models.CheckConstraint:
    """A constraint that the field holds one of the enum's values."""
    return models.CheckConstraint(
        name=f"{table}_{field}_is_known",
        condition=models.Q(**{f"{field}__in": [value.value for value in values]}),
    )
