"""The templates' library: `{% load console %}`."""

import re
from datetime import datetime

from django import template
from django.contrib.messages import ERROR
from django.contrib.messages.storage.base import Message
from django.utils.html import format_html
from django.utils.safestring import SafeString

from ctxgc.accounts.access import may_change_policy
from ctxgc.engine.knowledge import Presence
from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Fate, Reason
from ctxgc.models import Run, Session
from ctxgc.sessions.heap import limits_of
from ctxgc.sessions.log import CLIENT_REASONS
from ctxgc.web import formatting, token_bars
from ctxgc.web.transcript import markup

PRESENCE_LABELS = {
    Presence.WHOLE: (Fate.LIVE, "In the payload"),
    Presence.SHORTENED: (Fate.CLIPPED, "In the payload, shortened"),
    Presence.NOTED: (Fate.MASKED, "In the payload’s note"),
    Presence.ABSENT: (Fate.COLLECTED, "Not in the payload"),
}

register = template.Library()

register.filter(may_change_policy)
register.filter(formatting.cleared)
register.filter(formatting.rounded)
register.filter(formatting.usage)
register.filter(formatting.setting_changes)
register.filter(formatting.settings_sentence)
register.filter(markup.visible)
register.filter(markup.code)
register.filter(markup.clipped)
register.filter(formatting.duration)
register.filter(formatting.ahead)
register.filter(formatting.money)


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@register.simple_tag
def fate(name: str, label: str = "", reason: str = "") -> SafeString:
    """A fate always has its colour, its shape and its name. So has what the client dropped."""
    name = reason if reason in CLIENT_REASONS else name
    label = label or name.title()
    return format_html('<span class="fate tone-{}">{}{}</span>', name, icon(name), label)


@register.simple_tag
def presence(name: str) -> SafeString:
    """Whether the next payload has an item, in the colours and shapes of the fates."""
    return fate(*PRESENCE_LABELS[Presence(name)])


@register.filter
def short_paths(text: str) -> str:
    """With only the last folder of each long path."""
    return re.sub(r"(?<![\w.:/~])(?:/[\w.@+-]+){2,}(?=(?:/[\w.@+-]+){2})", "…", text)


@register.filter
def figure(number: int) -> str:
    return f"{number:,}".replace("-", "−")


@register.filter
def failed(notice: Message) -> bool:
    return notice.level >= ERROR


@register.filter
def words(name: str) -> str:
    return name.replace("_", " ").capitalize()


@register.filter
def trigger(name: str) -> str:
    return formatting.TRIGGER_LABELS.get(Trigger(name), words(name)) if name else ""


@register.filter
def cause(run: Run) -> str:
    return trigger(run.trigger) or ("The client’s history" if run.by_client else "On request")


@register.filter
def explanation(reason: str, fate: str) -> str:
    return Reason(reason).explain(Fate(fate))


@register.filter
def ago(time: datetime) -> SafeString:
    return _time_element(time, formatting.ago(time))


@register.filter
def moment(time: datetime) -> SafeString:
    return _time_element(time, f"{time.day} {time:%b, %H:%M:%S}")


@register.filter
def gauge(session: Session) -> token_bars.Bar:
    tokens, budget = session.payload_tokens, limits_of(session).budget
    return token_bars.bar([("over" if tokens > budget else "used", "Payload", tokens)], budget)


def _time_element(time: datetime, text: str) -> SafeString:
    full = f"{time:%Y-%m-%d %H:%M:%S} UTC"
    return format_html('<time datetime="{}" title="{}">{}</time>', time.isoformat(), full, text)


@register.filter
def lower_first(text: str) -> str:
    return text[:1].lower() + text[1:]
