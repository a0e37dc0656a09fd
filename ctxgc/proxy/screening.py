"""The last step before any request is forwarded: purged strings are taken out of its body."""

import json

from ctxgc.engine.values import Dialect
from ctxgc.formats import thinking
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.limits import check_nesting
from ctxgc.formats.purge.finder import Finder
from ctxgc.formats.purge.requests import has_signed_thinking, scrubbed_request
from ctxgc.formats.purge.scrubbing import scrub_text
from ctxgc.proxy.headers import Pairs, with_beta


def screened(
    content: bytes, headers: Pairs, dialect: Dialect, strings: Finder
) -> tuple[bytes, Pairs]:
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
    if (scrubbed := scrubbed_request(body, strings)) is body:
        return content, headers
    # Signed thinking is bound to all that came before it, which has just been changed.
    signed = dialect is Dialect.ANTHROPIC and has_signed_thinking(scrubbed)
    if signed and thinking.unbind(scrubbed):
        headers = with_beta(headers, thinking.BINDING_BETA.encode())
    return dumps(scrubbed).encode(), headers
