"""Finding credentials in text, so that no summarizer is sent one and no summary carries one on."""

import re
from collections.abc import Iterator

REDACTED = "[redacted]"
# No pattern matches more than this, so a span need only be searched with this much around it.
LONGEST_SECRET = 12_000

# Where a pattern has a group, that alone is the secret.
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
        r"(?:[\s\S]{0,11000}?-----END [A-Z ]{0,50}-----"
        r"|[\w+/=\s\\]{0,11000})",
        r"\b(?:sk|rk|pk_live|gsk|xai|pplx|hf|npm|glpat|ctxgc)[-_](?=[\w-]{0,200}[A-Z\d])[\w-]{16,400}",
        r"\b(?:gh[pousr]_|github_pat_|xox[abeprs]-|AIza|ya29\.|whsec_|SG\.)[\w.-]{15,400}\w",
        r"\b(?:AKIA|ASIA)[A-Z\d]{16}\b",
        r"\beyJ[\w-]{8,2000}\.[\w-]{8,8000}\.[\w-]{8,1000}",
        r"(?i)\b(?:bearer|authorization\W{1,5}basic) (?=[a-z]{0,400}[\d_=-])([\w.~+/=-]{12,2000})",
        r"://[^\s/:@]{0,100}:([^\s/@]{3,200})@",
        # A quoted value, or a bare one with a digit in it: `token = next_token()` is only code.
        r"(?i)(?:password|passwd|secret|secret_?key|api[_-]?key|access_key|token)"
        r"\\?[\"']?(?: is |\s{0,3}[:=]\s{0,3})"
        r"(?:\\?[\"']([^\s\"'\\]{8,400})|(?=[^\s\"',;(\\]{0,100}\d)([^\s\"',;(\\]{8,400})(?![^\s\"',;\\]))",
    )
]


def redact(text: str, start: int = 0, end: int | None = None) -> str:
    """This span of the text, without any secret that lies in it or across its ends."""
    end = len(text) if end is None else end
    pieces: list[str] = []
    position = start
    for first, last in sorted(_secrets(text, max(0, start - LONGEST_SECRET), end + LONGEST_SECRET)):
        if last > position and first < end:
            if first >= position or not pieces:
                pieces += [text[position:first], REDACTED]
            position = last
    return "".join([*pieces, text[position:end]])


def _secrets(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for pattern in _PATTERNS:
        for match in pattern.finditer(text, start, end):
            yield match.span(match.lastindex or 0)
