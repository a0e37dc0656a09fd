"""Labels: words that stand for an entry's role, kind and tool, so that an index can filter by them.

A label is three characters of private use, made from a hash. That is one word and one trigram,
whatever the tool is called, and no word of a query can be taken for it.
"""

import hashlib
from functools import lru_cache

from ctxgc.engine.tokens import replace_surrogates


@lru_cache(maxsize=1_000)
def _label(name: str, value: str = "") -> str:
    digest = hashlib.sha256(replace_surrogates(f"{name} {value}").encode()).digest()
    return "".join(chr(0xE000 + int.from_bytes(digest[n : n + 2]) % 4096) for n in (0, 2, 4))


SUMMARY_LABEL = _label("summary")


def part_labels(role: str | None, kind: str | None, tool: str) -> tuple[str, ...]:
    values = {"role": role, "kind": kind, "tool": tool}
    return tuple(_label(name, value) for name, value in values.items() if value)
