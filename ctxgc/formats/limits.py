"""What the JSON of one request may hold. docs/security.md states these limits."""

import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from ctxgc.errors import TooBig, TooDeep
from ctxgc.formats.jsontext import DEEPEST_NESTING, dumps

LARGEST_MESSAGE = 32 * 2**20
MOST_APPENDED = 10_000
# The proxy is sent the whole history each time.
MOST_RESENT = 100_000

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[{]}"'))
_STRING = re.compile(rb'"[^"]*"?')


def check_nesting(content: bytes) -> None:
    """Goes by the brackets outside strings, so that nothing has to be parsed first."""
    unescaped = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    steps = memoryview(_STRING.sub(b"", structure)).cast("b")
    if DEEPEST_NESTING + 1 in accumulate(steps):
        raise TooDeep(f"nested more than {DEEPEST_NESTING} levels deep", "body")


def check_messages(messages: Sequence[Any], most: int, request_size: int) -> None:
    if len(messages) > most:
        raise TooBig(f"a request can have {most:,} messages, and this has {len(messages):,}")
    if request_size > LARGEST_MESSAGE:  # or none of them can be
        for number, message in enumerate(messages, 1):
            if len(dumps(message).encode()) > LARGEST_MESSAGE:
                raise TooBig(f"message {number} is over the limit of {LARGEST_MESSAGE // 2**20} MB")
