"""The README and the pages under docs/, as Markdown's own parser reads them."""

import re

from markdown_it import MarkdownIt

from tests.processes import ROOT

_PATHS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
_PARSER = MarkdownIt().enable("table")
PAGES = {path: _PARSER.parse(path.read_text()) for path in _PATHS}


def page(name):
    return PAGES[ROOT / "docs" / name]


def inline(tokens, *kinds):
    return [child for token in tokens for child in token.children or () if child.type in kinds]


def spans(tokens):
    return [span.content for span in inline(tokens, "code_inline")]


def sections(tokens):
    """Each heading's anchor, as GitHub makes it, with what lies before the next heading."""
    found = {}
    for at, token in enumerate(tokens):
        if token.type == "heading_open":
            anchor = re.sub(r"[^\w -]", "", tokens[at + 1].content.lower()).replace(" ", "-")
            section = found.setdefault(anchor, [])
        section.append(token)
    return found


def rows(tokens):
    """The rows of all tables, without their heads, as lists of cells."""
    found, in_body = [], False
    for token in tokens:
        if token.type in ("tbody_open", "tbody_close"):
            in_body = token.type == "tbody_open"
        elif in_body and token.type == "tr_open":
            found.append([])
        elif in_body and token.type == "inline":
            found[-1].append(token)
    return found


def examples(language):
    """Each block of code in this language, by its page and line."""
    return {
        f"{path.name}:{token.map[0] + 1}": token.content
        for path, tokens in PAGES.items()
        for token in tokens
        if token.type in ("fence", "code_block") and token.info == language
    }
