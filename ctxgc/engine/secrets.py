"""Finding credentials in text, so that no summarizer, summary or ledger gets one."""

import re
from collections.abc import Iterator

REDACTED = "[redacted]"
# No pattern matches more than this, so a span need only be searched with this much around it.
LONGEST_SECRET = 12_000

_KEY_PREFIXES = ("sk", "rk", "pk_live", "gsk", "xai", "pplx", "hf", "npm", "glpat", "ctxgc")

# A pattern is tried only on text that has one of its cues, in any case and with `-` for `_`:
# that is far quicker.
# Where it has a group, that alone is the secret.
_SHAPES = {
    ("private key",): (
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
        r"(?:[\s\S]{0,11000}?-----END [A-Z ]{0,50}-----|[\w+/=\s\\]{0,11000})"
    ),
    tuple(f"{prefix.replace('_', '-')}-" for prefix in _KEY_PREFIXES): (
        rf"\b(?:{'|'.join(_KEY_PREFIXES)})[-_](?=[\w-]{{0,200}}[A-Z\d])[\w-]{{16,400}}"
    ),
    (*(f"gh{kind}-" for kind in "pousr"), "github-pat-", "xox", "aiza", "ya29.", "whsec-", "sg."): (
        r"\b(?:gh[pousr]_|github_pat_|xox[abeprs]-|AIza|ya29\.|whsec_|SG\.)[\w.-]{15,400}\w"
    ),
    ("akia", "asia"): r"\b(?:AKIA|ASIA)[A-Z\d]{16}\b",
    ("eyj",): r"\beyJ[\w-]{8,2000}\.[\w-]{8,8000}\.[\w-]{8,1000}",
    ("bearer", "authorization"): (
        r"(?i)\b(?:bearer|authorization\W{1,5}basic) (?=[a-z]{0,400}[\d_=-])([\w.~+/=-]{12,2000})"
    ),
    ("://",): r"://[^\s/:@]{0,100}:([^\s/@]{3,200})@",
    # A quoted value, or a bare one with a digit in it: `token = next_token()` is only code.
    ("passw", "secret", "apikey", "api-key", "access-key", "token"): (
        r"(?i)(?:password|passwd|secret|secret_?key|api[_-]?key|access_key|token)"
        r"\\?[\"']?(?: is |\s{0,3}[:=]\s{0,3})(?:\\?[\"']([^\s\"'\\]{8,400})"
        r"|(?=[^\s\"',;(\\]{0,100}\d)([^\s\"',;(\\]{8,400})(?![^\s\"',;\\]))"
    ),
}
_PATTERNS = {cues: re.compile(shape) for cues, shape in _SHAPES.items()}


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
    lowered = text[start:end].lower().replace("_", "-")
    for cues, pattern in _PATTERNS.items():
        if any(map(lowered.__contains__, cues)):
            for match in pattern.finditer(text, start, end):
                yield match.span(match.lastindex or 0)
