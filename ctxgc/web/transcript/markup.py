"""Users' text to HTML. Nothing in it can run, load anything or restyle the page."""

import re
from collections.abc import Sequence
from functools import cache
from html import escape
from typing import Any

from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from pygments.lexer import Lexer
from pygments.lexers import get_all_lexers, get_lexer_by_name
from pygments.token import (
    Comment,
    Generic,
    Keyword,
    Name,
    Number,
    Operator,
    String,
    is_token_subtype,
)

# Longer text is shown without markup: lexers and parsers are slow on malformed input.
MAX_MARKUP_CHARS = 30_000

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_CLIP_MARKER = re.compile(r"\[…( part \d+ clipped [^…\n]{0,60}…)?\]")
_SAFE_LINK = re.compile(r"(https?://|mailto:)", re.IGNORECASE)
# Pygments token types and their classes in content.css. The first match wins.
_CSS_CLASSES = (
    (Comment, "c"),
    (Keyword, "k"),
    (Operator.Word, "k"),
    (String, "s"),
    (Number, "n"),
    (Name.Tag, "f"),
    (Name.Function, "f"),
    (Name.Class, "f"),
    (Name.Decorator, "f"),
    (Generic.Inserted, "ins"),
    (Generic.Deleted, "del"),
    (Generic.Heading, "f"),
    (Generic.Subheading, "f"),
)


def visible(text: str) -> str:
    """The text with a picture for each control character, such as ␀ for NUL."""
    return _CONTROL.sub(lambda match: chr(0x2400 + ord(match[0])), text)


def code(text: str, language: str = "") -> SafeString:
    text, language = visible(text), language.lower()
    if len(text) > MAX_MARKUP_CHARS or language not in _languages():
        return mark_safe(f"<pre><code>{escape(text)}</code></pre>")
    spans = []
    for type, value in _lexer(language).get_tokens(text):
        name = _css_class(type)
        spans.append(f'<span class="{name}">{escape(value)}</span>' if name else escape(value))
    return mark_safe(f"<pre><code>{''.join(spans)}</code></pre>")


def clipped(stub: str) -> SafeString:
    """Render the text that is sent for a clipped part, with its […] markers highlighted."""
    marked = _CLIP_MARKER.sub(r'<span class="gap">\g<0></span>', escape(visible(stub)))
    return mark_safe(f"<pre><code>{marked}</code></pre>")


def markdown(text: str) -> SafeString:
    if len(text) > MAX_MARKUP_CHARS:
        return code(text)
    return mark_safe(f'<div class="prose">{_PARSER.render(visible(text))}</div>')


@cache
def _css_class(type: Any) -> str:
    return next((name for parent, name in _CSS_CLASSES if is_token_subtype(type, parent)), "")


@cache
def _languages() -> frozenset[str]:
    return frozenset(alias for _, aliases, _, _ in get_all_lexers(False) for alias in aliases)


@cache
def _lexer(language: str) -> Lexer:
    return get_lexer_by_name(language, stripnl=False)


class _SafeLinkParser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_SAFE_LINK.match(url))


def _keep_extra_cells(state: StateCore) -> None:
    """Markdown drops cells beyond the last column, as in `a || b`. Join them to the last cell."""
    lines = state.src.split("\n")
    cells: list[Token] = []
    for token in state.tokens:
        if token.type in ("tr_open", "th_close"):  # a header row has no extra cells
            cells = []
        elif token.type == "inline":
            cells.append(token)
        elif token.type == "tr_close" and cells and (place := cells[-1].map):
            written = escapedSplit(lines[place[0]].lstrip("> \t").rstrip().removeprefix("|"))
            if "".join(written[len(cells) :]).strip():
                cells[-1].content = "|".join(written[len(cells) - 1 :]).removesuffix("|").strip()


def _fit_into_page(state: StateCore) -> None:
    for token in state.tokens:
        if token.type in ("heading_open", "heading_close"):
            token.tag = f"h{min(int(token.tag[1]) + 2, 6)}"  # below the page's own headings
        if style := token.attrs.pop("style", None):  # a column's alignment
            token.attrs["class"] = str(style).replace("text-align:", "align-")
        for child in token.children or ():
            if child.type == "link_open":
                child.attrs |= {"rel": "noopener noreferrer nofollow", "target": "_blank"}
            elif child.markup == "__":  # far more often `__init__.py` than bold
                child.type, child.content = "text", child.markup


def _fence(renderer: Any, tokens: Sequence[Token], index: int, options: Any, env: Any) -> str:
    token = tokens[index]
    return code(token.content, next(iter(token.info.split()), ""))


_PARSER = _SafeLinkParser("commonmark", {"html": False, "breaks": True})
# Link definitions render as nothing, and nothing that was said may be hidden.
_PARSER.enable(["table", "strikethrough"]).disable(["image", "reference"])
_PARSER.core.ruler.before("inline", "keep_extra_cells", _keep_extra_cells)
_PARSER.core.ruler.push("fit_into_page", _fit_into_page)
_PARSER.add_render_rule("fence", _fence)
