"""A form field for each setting of a policy. The policy's form and a session's both use them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args, get_origin

from django import forms
from pydantic import ValidationError

from ctxgc.engine.policy import Policy, merge_settings
from ctxgc.models import Endpoint, Preset
from ctxgc.models.endpoint import BUILT_IN_SUMMARIZER
from ctxgc.web.formatting import as_sentence
from ctxgc.web.forms import normalize_newlines

SETTING_GROUPS: dict[str, dict[str, str]] = {
    "Triggers and window": {
        "trigger_fraction": "Share of the window that starts work. 0 is off",
        "trigger_tokens": "Size of the payload that starts work. 0 is off",
        "trigger_messages": "This many since the last summary or collection start work. 0 is off",
        "window": "In place of the model’s window. 0 is the model’s",
        "reply_reserve": "Tokens kept free for the reply. 0 is automatic",
    },
    "Collecting": {
        "sweep_at": "With “budget”, a trigger only queues a summary",
        "keep_last_n_messages": "Kept word for word",
        "low_water": "How full a collection leaves the payload",
        "ledger": "Carry forward the paths and ids that leave",
        "compression_turn": "After each triggered run, a model chooses what to pin and prune",
    },
    "What stays": {
        "read_only": "Tools that change nothing, with commas between: get_*, Read",
        "keep_latest": "Tools whose newest call stays, such as a to-do list",
        "keep_always": "Tools whose every call stays",
        "person_share": "The most of the room for the person’s earlier messages",
        "standing_share": "For the to-do list, plan and skills",
        "done_share": "For the list of what was done",
        "findings_share": "For the agent’s earlier replies, and again for the summary",
        "ledger_share": "For the paths and ids that leave",
    },
    "Summaries": {
        "enabled": "Summarize without being asked",
        "trim_tokens_to_summarize": "The size of the summary. 0 is automatic",
        "idle_minutes": "With no message for this long, the session is idle. 0 is never."
        " An import is compressed when idle only if the session itself sets this",
        "memories": "Turn each chunk into a stored memory first",
        "min_memories_per_summary": "Fewer pending memories than this wait",
        "loop_if_memories_exceed": "The most memories in one batch",
        "memory_chunk_tokens": "The size of a chunk. 0 is what one call can take",
        "max_messages_between_chunks": "This many messages also make a chunk. 0 is off",
    },
    "Summarizer": {
        "endpoint": "Where summaries are written. An admin adds endpoints",
        "preset": "Sampling parameters. An admin adds presets",
        "summarization_model": "In place of the endpoint’s model",
        "summarizer_window": "0 is the endpoint’s or the model’s",
        "timeout": "Seconds for one call",
        "custom_summary_prompt": "Needs {messages}; [CHAT_SUMMARY] is the previous summary",
        "system_prompt": "Sent before the prompt",
    },
    "Expiry": {
        "expire": "Expire parts by depth. This breaks the prompt cache at every turn",
        "max_depth_text": "In messages. −1 is unlimited",
        "max_depth_tool_call": "For a call and its result",
        "max_depth_thought": "For reasoning",
        "max_depth_blob": "For images, documents and audio",
        "tool_max_depths": 'By tool, as JSON: {"read_file": 4}',
    },
    "What the model is told": {
        "standing_notes": "Notes for the agent, one on each line. They follow the system text",
        "inband_metadata": "A header with ids before each message and part",
        "consolidated_index": "A list of the payload’s parts, rebuilt at every turn",
        "recall": "The proxy gives the model tools to search and recall what was collected",
        "instructions": "An explanation of states and tools in the system text",
    },
}
# A blank field has the policy's value or the default, so an empty value is typed as two quotes.
EMPTY = '""'
_TYPE_NAMES = {int: "a whole number", float: "a number", dict: "a JSON object"}


@dataclass(frozen=True, slots=True)
class SettingRow:
    field: forms.BoundField
    inherited: str  # the value that a blank field stands for
    given: bool


def setting_texts(settings: Mapping[str, Any]) -> dict[str, str]:
    """The settings as their fields show them."""
    return {name: _to_text(name, value) for name, value in settings.items()}


def _label(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "none" if value in ("", {}, []) else _to_text(name, value)


class SettingFields(forms.Form):
    """A base with a field for each setting. Set the two attributes before calling `__init__`."""

    own_settings: Mapping[str, Any]  # as stored
    blank_label: str  # what a blank field stands for, with {} for the default

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        stored, defaults = self.own_settings, Policy().model_dump()
        names = {
            "endpoint": [BUILT_IN_SUMMARIZER, *Endpoint.objects.values_list("name", flat=True)],
            "preset": list(Preset.objects.values_list("name", flat=True)),
        }
        for name, default in defaults.items():
            blank = self.blank_label.format(_label(name, default))
            if not isinstance(field := self.fields[name], forms.ChoiceField):
                field.widget.attrs["placeholder"] = blank
                continue
            values = ["", *names[name]] if name in names else _options(name)
            choices = {_to_text(name, each): _label(name, each) for each in values}
            if stored.get(name) not in (None, *values):
                choices[stored[name]] = f"{stored[name]} (not found)"
            field.choices = [("", blank), *choices.items()]

    def basics(self) -> list[forms.BoundField]:
        """The fields that the subclass adds."""
        return [field for field in self if field.name not in Policy.model_fields]

    def grouped_rows(self, base: Mapping[str, Any]) -> Iterator[tuple[str, list[SettingRow], int]]:
        """Yield each group's name, its rows, and how many of them have a value of their own."""
        values = Policy().model_dump() | dict(base)
        lists = setting_texts({name: v for name, v in values.items() if isinstance(v, list)})
        for group, names in SETTING_GROUPS.items():
            given = {n for n in names if self[n].value() not in (None, "", lists.get(n))}
            rows = [SettingRow(self[n], _label(n, values[n]), n in given) for n in names]
            yield group, rows, len(given)

    def changed_settings(self, base: Mapping[str, Any]) -> dict[str, Any]:
        """The settings with the form's changes. Adds errors unless they are valid over `base`."""
        settings = dict(self.own_settings)
        for name in filter(self.changed_data.__contains__, Policy.model_fields):
            settings.pop(name, None)
            if text := self.cleaned_data.get(name):
                try:
                    settings[name] = _parse(name, text)
                except (ValueError, RecursionError):
                    self.add_error(name, f"Enter {_TYPE_NAMES[_type_of(name)]}.")
        try:
            Policy.model_validate(merge_settings(base, settings))
        except ValidationError as error:
            for each in error.errors():
                self._add_policy_error([str(step) for step in each["loc"]], each["msg"])
        return settings

    def _add_policy_error(self, place: list[str], cause: str) -> None:
        if not place:  # a rule over several settings names the one to change
            name, _, cause = cause.removeprefix("Value error, ").partition(": ")
            place = [name]
        cause = "has a control character" if "match pattern" in cause else cause
        keys = [key for key in place[1:] if not key.isdecimal()]
        cause = ": ".join([*keys, cause.removeprefix("Input ").removeprefix("String ")])
        self.add_error(place[0] if place[0] in self.fields else None, as_sentence(cause))


def _type_of(name: str) -> Any:
    annotation = Policy.model_fields[name].annotation
    return get_origin(annotation) or annotation


def _options(name: str) -> list[Any]:
    if _type_of(name) is bool:
        return [True, False]
    return [
        each for each in get_args(Policy.model_fields[name].annotation) if isinstance(each, str)
    ]


def _field(name: str, help_text: str) -> forms.Field:
    common: dict[str, Any] = {"required": False, "label": name, "help_text": help_text}
    if name in ("endpoint", "preset"):
        missing = f"No {name} is named “%(value)s”. Add it in the admin."
        return forms.ChoiceField(error_messages={"invalid_choice": missing}, **common)
    if _options(name):
        return forms.ChoiceField(**common)
    prompt = name.endswith("prompt")
    widget = forms.Textarea({"rows": 3}) if prompt or _type_of(name) is list else forms.TextInput()
    widget.attrs["autocomplete"] = "off"
    return forms.CharField(widget=widget, strip=not prompt, **common)


def _parse(name: str, text: str) -> Any:
    kind, text = _type_of(name), "" if text == EMPTY else normalize_newlines(text)
    if kind is list:
        lines = text if name == "standing_notes" else text.replace(",", "\n")
        return [item for line in lines.split("\n") if (item := " ".join(line.split()))]
    if kind in (int, float):
        return kind(text.replace("−", "-"))
    return json.loads(text) if kind in (bool, dict) else text


def _to_text(name: str, value: Any) -> str:
    if isinstance(value, list):
        value = ("\n" if name == "standing_notes" else ", ").join(value)
    return (value or EMPTY) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


# On the class, because the admin reads a form's fields from there.
SettingFields.declared_fields.update(
    (name, _field(name, text)) for group in SETTING_GROUPS.values() for name, text in group.items()
)
