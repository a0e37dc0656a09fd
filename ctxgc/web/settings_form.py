"""A session's settings as a form. Overrides take their fields and rules from the policy."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

from django import forms
from django.http import QueryDict
from pydantic import ValidationError

from ctxgc import models
from ctxgc.engine.policy import MAX_TOKEN_SETTING, Policy
from ctxgc.errors import BadInput
from ctxgc.llm.failures import PermanentFailure
from ctxgc.ops.overview import policy_names
from ctxgc.sessions.setup import Setup, parse_tags
from ctxgc.summaries.endpoints import endpoint_for, preset_parameters
from ctxgc.web.formatting import as_sentence
from ctxgc.web.forms import MergingForm, TagsField
from ctxgc.web.transcript.markup import visible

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
        "read_only": 'Tools that change nothing, as JSON: ["get_*", "Read"]',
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
        " An import is compressed when idle only if you set this here",
        "memories": "Turn each chunk into a stored memory first",
        "min_memories_per_summary": "Fewer pending memories than this wait",
        "loop_if_memories_exceed": "The most memories in one batch",
        "memory_chunk_tokens": "The size of a chunk. 0 is what one call can take",
        "max_messages_between_chunks": "This many messages also make a chunk. 0 is off",
    },
    "Summarizer": {
        "endpoint": "An endpoint’s name from the admin, or “extractive”",
        "preset": "A preset’s name from the admin",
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
        "inband_metadata": "A header with ids before each message and part",
        "consolidated_index": "A list of the payload’s parts, rebuilt at every turn",
        "recall": "The proxy gives the model tools to search and recall what was collected",
        "instructions": "An explanation of states and tools in the system text",
    },
}
# A blank field means "use the policy's value", so an empty string is typed as two quotes.
EMPTY = '""'


@dataclass(frozen=True, slots=True)
class Override:
    field: forms.BoundField
    policy_value: str

    @property
    def given(self) -> bool:
        return self.field.value() not in (None, "")


class SettingsForm(MergingForm, forms.Form):
    title = forms.CharField(required=False)
    tags = TagsField(required=False, help_text="With commas between")
    policy = forms.ChoiceField(
        choices=lambda: [(name, name) for name in policy_names()],
        help_text="Overrides below stay when it changes",
    )
    model = forms.CharField(
        required=False, help_text="Decides the window and how tokens are counted"
    )
    budget = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MAX_TOKEN_SETTING,
        help_text="In tokens. Blank is the window less the reply’s reserve",
    )

    def __init__(self, session: models.Session, data: QueryDict | None = None) -> None:
        initial = {
            "title": visible(" ".join(session.title.split())),
            "tags": session.tags,
            "policy": session.policy.name,
            "model": visible(session.model),
            "budget": session.budget,
            **{name: _to_text(value) for name, value in session.overrides.items()},
        }
        self.session = session
        self.policies = {policy.name: policy.settings for policy in models.Policy.objects.all()}
        self.base_fields = self.declared_fields | {  # type: ignore[misc]
            name: _form_field(name, help_text)
            for settings in SETTING_GROUPS.values()
            for name, help_text in settings.items()
        }
        super().__init__(data, initial=initial)

    def basics(self) -> list[forms.BoundField]:
        return [self[name] for name in self.declared_fields]

    def groups(self) -> Iterator[tuple[str, list[Override], int]]:
        """Yield each group's name, its fields, and how many of them are overridden."""
        policy_settings = self.policies.get(self["policy"].value(), {})
        values = Policy().model_dump() | policy_settings
        for group, names in SETTING_GROUPS.items():
            overrides = [Override(self[name], _to_label(values[name])) for name in names]
            yield group, overrides, sum(override.given for override in overrides)

    def clean_tags(self) -> list[str] | None:
        try:
            return parse_tags(self["tags"].value()) if "tags" in self.changed_data else None
        except BadInput as error:
            raise forms.ValidationError(as_sentence(str(error))) from None

    def clean(self) -> None:
        super().clean()
        self.overrides = dict(self.session.overrides)
        for name in filter(self.changed_data.__contains__, Policy.model_fields):
            self.overrides.pop(name, None)
            if text := self.cleaned_data.get(name):
                try:
                    self.overrides[name] = _parse_setting(name, text)
                except (ValueError, RecursionError):
                    self.add_error(
                        name, f"Enter {_TYPE_NAMES.get(_type_of(name), 'a JSON object')}."
                    )
        policy_settings = self.policies.get(self.cleaned_data.get("policy", ""), {})
        try:
            self._check_endpoint_and_preset(Policy.model_validate(policy_settings | self.overrides))
        except ValidationError as error:
            for each in error.errors():
                self._add_policy_error([str(step) for step in each["loc"]], each["msg"])

    def setup(self) -> Setup:
        """Only what was changed on the form."""
        values: dict[str, Any] = self.cleaned_data | {"budget": self.cleaned_data["budget"] or 0}
        changed = {name: values[name] for name in self.changed_data if name in self.declared_fields}
        if self.overrides != self.session.overrides:
            changed["overrides"] = self.overrides
        return Setup(**changed)

    def _check_endpoint_and_preset(self, policy: Policy) -> None:
        for name, find in (("endpoint", endpoint_for), ("preset", preset_parameters)):
            try:
                if name in self.changed_data:
                    find(policy)
            except PermanentFailure as error:
                self.add_error(name, as_sentence(str(error)))

    def _add_policy_error(self, place: list[str], cause: str) -> None:
        if not place:  # a rule over several settings names the one to change
            name, _, cause = cause.removeprefix("Value error, ").partition(": ")
            place = [name]
        cause = "has a control character" if "match pattern" in cause else cause
        cause = ": ".join([*place[1:], cause.removeprefix("Input ").removeprefix("String ")])
        self.add_error(place[0] if place[0] in self.fields else None, as_sentence(cause))


_TYPE_NAMES: dict[Any, str] = {int: "a whole number", float: "a number"}
_TYPE_NAMES[Policy.model_fields["read_only"].annotation] = "a JSON list of names"


def _type_of(name: str) -> Any:
    return Policy.model_fields[name].annotation


def _form_field(name: str, help_text: str) -> forms.Field:
    kind = _type_of(name)
    options = (True, False) if kind is bool else [a for a in get_args(kind) if isinstance(a, str)]
    if options:
        choices = [("", "As the policy"), *((_to_text(each), _to_label(each)) for each in options)]
        return forms.ChoiceField(choices=choices, required=False, label=name, help_text=help_text)
    prompt = name.endswith("prompt")
    widget = forms.Textarea({"rows": 3}) if prompt else forms.TextInput()
    widget.attrs |= {"placeholder": "As the policy", "autocomplete": "off"}
    return forms.CharField(
        widget=widget, required=False, strip=not prompt, label=name, help_text=help_text
    )


def _parse_setting(name: str, text: str) -> Any:
    if isinstance(Policy.model_fields[name].default, str):
        return "" if text == EMPTY else text.replace("\r\n", "\n")
    if _type_of(name) in (int, float):
        return _type_of(name)(text.replace("−", "-"))
    return json.loads(text)


def _to_text(value: Any) -> str:
    return (value or EMPTY) if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _to_label(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return "none" if value in ("", {}, []) else _to_text(value)
