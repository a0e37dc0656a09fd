"""Size and nesting limits on a request's JSON. docs/security.md lists them."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ctxgc.errors import TooBig, TooDeep
from ctxgc.formats.jsontext import MAX_NESTING, dumps

MAX_MESSAGE_BYTES = 32 * 2**20
MAX_APPENDED_MESSAGES = 10_000
# The proxy is sent the whole history each time.
MAX_RESENT_MESSAGES = 100_000

_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))
_STRING = re.compile(rb'"[^"]*"?')


def check_nesting(content: bytes) -> None:
    """Raise TooDeep before parsing, by counting the brackets outside strings."""
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_DEPTH_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    steps = memoryview(_STRING.sub(b"", structure)).cast("b")
    if MAX_NESTING + 1 in accumulate(steps):
        raise TooDeep(f"nested more than {MAX_NESTING} levels deep", "body")


def check_messages(messages: Sequence[Any], max_count: int, request_size: int) -> None:
    if len(messages) > max_count:
        raise TooBig(f"a request can have {max_count:,} messages, and this has {len(messages):,}")
    if request_size > MAX_MESSAGE_BYTES:  # otherwise no single message can be too large
        for number, message in enumerate(messages, 1):
            if len(dumps(message).encode()) > MAX_MESSAGE_BYTES:
                raise TooBig(
                    f"message {number} is over the limit of {MAX_MESSAGE_BYTES // 2**20} MB"
                )
