"""`{% macro "NAME" ... %}`, which renders a macro of `templates/session/parts.jinja`.

A page repeats these pieces for every part, and Jinja renders them several times as fast as Django.
"""

from functools import cache, cached_property
from typing import Any

import jinja2
from django import template
from django.template.defaultfilters import pluralize, truncatechars
from django.urls import reverse

from ctxgc.web import tags
from ctxgc.web.transcript.rendering import render_part

register = template.Library()


class SessionPage:
    """What the macros need from the page that calls them."""

    def __init__(self, context: template.RequestContext) -> None:
        self.session: Any = context.get("session")
        self.csrf_token = str(context["csrf_token"])
        self.can_operate: bool = context["user"].can_operate
        self.htmx = bool(context["request"].htmx)

    @cached_property
    def url(self) -> str:
        return reverse("session", args=[self.session.id])


@register.simple_tag(takes_context=True)
def macro(context: template.RequestContext, name: str, *args: object, **kwargs: object) -> Any:
    return getattr(_macros(), name)(SessionPage(context), *args, **kwargs)


@cache
def _macros() -> object:
    loader = jinja2.FileSystemLoader(template.Engine.get_default().dirs)
    environment = jinja2.Environment(loader=loader, autoescape=True)
    environment.filters |= tags.register.filters
    environment.filters |= {"pluralize": pluralize, "truncatechars": truncatechars}
    environment.globals |= {"icon": cache(tags.icon), "fate": cache(tags.fate)}
    environment.globals["render_part"] = render_part
    return environment.get_template("session/parts.jinja").module
