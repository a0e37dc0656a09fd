"""The last step before any request is forwarded: purged strings are taken out of its body."""

import json

from ctxgc.engine.values import Dialect
from ctxgc.formats.dialects.interface import HeaderPairs
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.limits import check_nesting
from ctxgc.formats.purge.finder import StringFinder
from ctxgc.formats.purge.requests import has_signed_thinking, scrub_request
from ctxgc.formats.purge.scrubbing import scrub_text


def screen_body(
    content: bytes, headers: HeaderPairs, dialect: Dialect, strings: StringFinder
) -> tuple[bytes, HeaderPairs]:
    """A request that holds none of them stays the same, byte for byte."""
    if not strings.traces:
        return content, headers
    check_nesting(content)
    try:
        body = json.loads(content)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        text = scrub_text(content.decode(errors="surrogateescape"), strings)
        return text.encode(errors="surrogateescape"), headers
    if (scrubbed := scrub_request(body, strings)) is body:
        return content, headers
    # Signed thinking is bound to all that came before it, which has just been changed.
    if DIALECTS[dialect].BINDS_REASONING and has_signed_thinking(scrubbed):
        headers = DIALECTS[dialect].unbind_reasoning(scrubbed, headers)
    return dumps(scrubbed).encode(), headers
