"""The templates' library: `{% load console %}`."""

from datetime import datetime

from django import template
from django.contrib.messages import ERROR
from django.contrib.messages.storage.base import Message
from django.utils.html import format_html
from django.utils.safestring import SafeString

from ctxgc.engine.triggers import Trigger
from ctxgc.engine.values import Fate, Reason
from ctxgc.models import Session
from ctxgc.queries.heap import limits_of
from ctxgc.queries.transcript import ShownPart
from ctxgc.web import markup, meters, wording
from ctxgc.web.content import RenderedPart, render_part

register = template.Library()

register.filter(wording.cleared)
register.filter(wording.rounded)
register.filter(wording.usage)
register.filter(wording.setting_changes)
register.filter(wording.settings_sentence)
register.filter(markup.visible)
register.filter(markup.code)
register.filter(markup.clipped)
register.filter(wording.duration)
register.filter(wording.ahead)
register.filter(wording.money)


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<svg class="icon" aria-hidden="true"><use href="#i-{}"/></svg>', name)


@register.simple_tag
def fate(name: str, label: str = "") -> SafeString:
    """A fate always has its colour, its shape and its name."""
    label = label or name.title()
    return format_html('<span class="fate tone-{}">{}{}</span>', name, icon(name), label)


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
    return wording.TRIGGER_LABELS.get(Trigger(name), words(name)) if name else ""


@register.filter
def explanation(reason: str, fate: str) -> str:
    return Reason(reason).explain(Fate(fate))


@register.filter
def ago(time: datetime) -> SafeString:
    return _time_element(time, wording.ago(time))


@register.filter
def moment(time: datetime) -> SafeString:
    return _time_element(time, f"{time.day} {time:%b, %H:%M:%S}")


@register.filter
def gauge(session: Session) -> meters.Bar:
    tokens, budget = session.payload_tokens, limits_of(session).budget
    return meters.bar([("over" if tokens > budget else "used", "Payload", tokens)], budget)


@register.filter
def preview(part: ShownPart) -> RenderedPart:
    return render_part(part, folded=True)


def _time_element(time: datetime, text: str) -> SafeString:
    full = f"{time:%Y-%m-%d %H:%M:%S} UTC"
    return format_html('<time datetime="{}" title="{}">{}</time>', time.isoformat(), full, text)


@register.filter
def lower_first(text: str) -> str:
    return text[:1].lower() + text[1:]
