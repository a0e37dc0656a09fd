"""Forms that save only what was changed on them, for the console and the admin."""

import json
from typing import Any

from django import forms
from django.http import QueryDict

from ctxgc.errors import Refused

MAX_QUOTED_CHARS = 5_000
_MISSING = object()


class MergingForm(forms.BaseForm):
    """Merges what was typed with what other people have saved since the page was opened.

    Each field posts the value that its page showed, in Django's `show_hidden_initial`. A field that
    was not touched takes the stored value, so `changed_data` has only the user's own changes. One
    that both sides changed is an error, and keeps the typed text; posting it again saves that.

    `initial` must hold the stored values, read under a lock that lasts until the form is saved.
    """

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.conflicts: dict[str, str] = {}
        posted: Any = self.data
        self.data = posted = posted.copy()
        for name, field in self.fields.items():
            if not field.disabled:
                field.show_hidden_initial = True
                if self.is_bound:
                    self._merge(name, field, posted)

    def clean(self) -> dict[str, Any] | None:
        for name, conflict in self.conflicts.items():
            self.add_error(name, conflict)
        return super().clean()

    def _merge(self, name: str, field: forms.Field, posted: dict[str, Any]) -> None:
        key, opened_key = self.add_prefix(name), self.add_initial_prefix(name)
        stored_text = _as_text(field.prepare_value(self.get_initial_for_field(field, name)))
        typed_text = _as_text(field.widget.value_from_datadict(posted, self.files, key))
        opened_text = _as_text(posted.get(opened_key, stored_text))
        stored, typed, opened = (_parse(field, t) for t in (stored_text, typed_text, opened_text))
        if typed in (opened, stored):
            posted[key] = stored_text
        elif isinstance(typed, _InvalidText):
            posted[opened_key] = opened_text  # it is merged once it has been corrected
            return
        elif stored != opened:
            merged, theirs = _three_way_merge(opened, typed, stored)
            if merged != typed:
                posted[key] = field.prepare_value(merged)
            if theirs is not _MISSING:
                shown = _show_keys(theirs) if isinstance(typed, dict) else _show(field, theirs)
                self.conflicts[name] = (
                    f"Someone else changed this while the page was open. It is now {shown}."
                    " Save again to replace that with yours."
                )
        posted[opened_key] = stored_text


class TagsField(forms.Field):
    """Comma-separated tags. The value is a set, so that two people's changes can merge."""

    def prepare_value(self, value: Any) -> str:
        return value if isinstance(value, str) else ", ".join(sorted(value or ()))

    def to_python(self, value: Any) -> set[str]:
        return {" ".join(tag.split()) for tag in self.prepare_value(value).split(",")} - {""}


def check_not_stale(posted: QueryDict, name: str, stored: int | None) -> None:
    """Refuse to overwrite a number that someone else has changed since the page was opened."""
    typed, now = posted.get(name, ""), _as_text(stored)
    if now not in (typed, posted.get(f"initial-{name}", now)):
        raise Refused(
            f"someone else set the {name.replace('_', ' ')} to {now or 'its default'} while the"
            f" page was open, so {typed[:20] or 'yours'} was not saved"
        )


def normalize_newlines(text: str) -> str:
    """Convert line ends to LF. Browsers submit them all as CR LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _InvalidText(str):
    """Text that its field could not parse."""


def _as_text(value: Any) -> str:
    return "" if value is None else normalize_newlines(str(value))


def _parse(field: forms.Field, text: str) -> Any:
    if isinstance(field.widget, forms.TextInput):  # a browser drops its line ends
        text = text.replace("\n", "")
    try:
        value = field.to_python(text)
    except forms.ValidationError:
        return _InvalidText(text)
    return {} if value is None and isinstance(field, forms.JSONField) else value


def _three_way_merge(opened: Any, typed: Any, stored: Any) -> tuple[Any, Any]:
    """Return the merged value, and the stored value that it overwrites (or `_MISSING`).

    Sets merge by member, and JSON objects by key.
    """
    if isinstance(typed, set):
        return (stored - (opened - typed)) | (typed - opened), _MISSING
    if not all(isinstance(value, dict) for value in (opened, typed, stored)):
        return typed, stored
    merged, replaced = dict(stored), {}
    for key in opened | typed:
        was, mine, theirs = (side.get(key, _MISSING) for side in (opened, typed, stored))
        if mine != was:
            merged[key] = mine
            if theirs not in (was, mine):
                replaced[key] = theirs
    kept = {key: value for key, value in merged.items() if value is not _MISSING}
    return kept, replaced or _MISSING


def _show_keys(values: Any) -> str:
    if not isinstance(values, dict):
        return "empty"
    return ", ".join(
        f"without {key}" if value is _MISSING else f"{key}: {json.dumps(value, ensure_ascii=False)}"
        for key, value in values.items()
    )[:MAX_QUOTED_CHARS]


def _show(field: forms.Field, value: Any) -> str:
    if isinstance(field, forms.ChoiceField) and not isinstance(field, forms.ModelChoiceField):
        value = value and dict(field.widget.choices).get(value, value)
    if not (text := _as_text(value)):
        return "empty"
    return f"“{text[:MAX_QUOTED_CHARS]}{'…' * (len(text) > MAX_QUOTED_CHARS)}”"
