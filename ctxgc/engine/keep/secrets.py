"""Finding credentials in text, so that no summarizer, summary or ledger gets one."""

import re
from collections.abc import Iterator

from ahocorasick_rs import BytesAhoCorasick, Implementation

REDACTED = "[redacted]"
# No pattern matches more than this, so a span need only be searched with this much around it.
MAX_SECRET_CHARS = 12_000

_KEY_PREFIXES = (
    *("sk", "rk", "pk_live", "gsk", "xai", "pplx", "hf", "npm", "glpat", "ctxgc"),
    *("pypi", "shpat", "dop_v1", "lin_api", "lsv2", "tvly", "sbp", "gocspx"),
)

# Secrets that are known by their form, or by the syntax around them. A pattern is tried only on
# text that has one of its cues, in any case and with `-` for `_`: that is far quicker.
# Where it has a group, that alone is the secret.
_SHAPES = {
    ("private key",): (
        r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----"
        r"(?:[\s\S]{0,11000}?-----END [A-Z ]{0,50}-----|[\w+/=\s\\]{0,11000})"
    ),
    tuple(f"{prefix.replace('_', '-')}-" for prefix in _KEY_PREFIXES): (
        rf"(?:\b|(?<=\\n))(?i:{'|'.join(_KEY_PREFIXES)})[-_]"
        r"(?![A-Z_]+\b)(?=[\w-]{0,200}[A-Z\d])[\w-]{16,400}"
    ),
    (*(f"gh{kind}-" for kind in "pousr"), "github-pat-", "xox", "aiza", "ya29.", "whsec-", "sg."): (
        r"(?:\b|(?<=\\n))(?:gh[pousr]_|github_pat_|xox[abeprs]-|AIza|ya29\.|whsec_|SG\.)"
        r"[\w.-]{15,400}\w"
    ),
    ("akia", "asia"): r"(?:\b|(?<=\\n))(?:AKIA|ASIA)[A-Z\d]{16}\b",
    ("eyj",): r"(?:\b|(?<=\\n))eyJ[\w-]{8,2000}\.[\w-]{8,8000}\.[\w-]{8,1000}",
    ("bearer", "authorization"): (
        r"(?i)\b(?:bearer|authorization\W{1,7}(?:basic|token|bot|apikey)) "
        r"(?-i:(?=[A-Z]?[a-z]{0,400}[A-Z\d_=-]))([\w.~+/=-]{12,2000})"
    ),
    ("://",): r"://(?:[^\s/:@]{0,100}:([^\s/\"']{3,200})|([\w-]{24,200}))@",
    (":aa",): r"\d{8,10}:AA[\w-]{30,40}",  # a Telegram bot's token
    ("auth=(",): r"auth=\([^\n,]{1,99}, ?\\?[\"']([^\n\"'\\]{3,200})",
    ("hooks.slack.com", "/api/webhooks/"): (
        r"(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]{20,200})"
    ),
    ("mysql", "mariadb"): r"\b(?:mysql|mariadb)\w{0,10} [^\n|;&]{0,200}?(?<= )-p([^\s\\]{3,200})",
    (
        "curl ",
    ): r"\bcurl [^\n|;&]{0,400}?(?<= )(?:-u|--user) \W{0,2}[^\s:]{1,99}:([^\s\"'\\]{3,200})",
    ("cookie",): r"(?i)\bcookie\W[^\n]{0,400}?(?:sess(?:ion)?(?:_?id)?|sid)=([\w%.-]{12,2000})",
    ("machine ",): r"\bmachine \S{1,200}\s{1,9}login \S{1,200}\s{1,9}password (\S{1,200})",
}
_SHAPE_BY_CUE = {cue: re.compile(shape) for cues, shape in _SHAPES.items() for cue in cues}

# Other secrets are recognised by their label, as in `password=...`.
_NAME_STARTS = ("pass", "pw", "psk", "pin", "secret", "token", "credential", "auth", "sig", "key")
_KINDS_OF_KEY = ("api", "access", "account", "private", "encryption", "signing", "master", "secret")
_KIND = "|".join(f"(?<={kind})|(?<={kind}[ _-])" for kind in _KINDS_OF_KEY)
_PASSWORD = r"pass(?:wor[dt]|wd|phrase|code)|pwd|(?<![a-z])(?:pass|pw|psk|(?-i:PIN))"
_KEY = (
    rf"secret|token|credentials?|(?:{_KIND}|(?<=[a-z] )|(?<=(?-i:[A-Z])_))key(?:_base)?"
    r"|(?<![a-z])auth|(?<=[?&-])sig(?:nature)?"
)
# A quote may be escaped, as it is in the JSON of a tool call. A bare value stops at the
# punctuation that ends it in a connection string, a query or a sentence.
_VALUE = (
    r"(?:(?P<quote>\\{0,3}[\"'`])(?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\\\n])){1,400})(?P=quote)"
    r"|[\"']?(?P<bare>(?:(?![&;,][\w ]{1,30}=|[;,.)}]{1,3}(?![^\s\"'\\]))[^\s\"'`\\]){1,400}))"
)
_NAME = rf"(?:(?P<password>{_PASSWORD})|{_KEY})"
_ASSIGNED = re.compile(
    rf"{_NAME}(?:\\{{0,3}}[\"']\]?|\*\*)?(?:: ?\w{{1,20}}(?= = ))?"
    rf"(?P<sign>[ \t]{{0,30}}(?:=>|:=|[:=：])(?![:=])(?:\*\*(?= ))?[ \t]{{0,30}}){_VALUE}",
    re.IGNORECASE,
)
_STATED = re.compile(
    rf"{_NAME}(?P<sign>(?: (?:for|of|to|on) [\w@. -]{{1,40}}?)? (?:ist?|was|to)(?: now)?:? | )"
    rf"{_VALUE}",
    re.IGNORECASE,
)
_SYNTAX_CUES = ("pass", "redis-cli", "identified by")
_IN_SYNTAX = re.compile(
    r"(?:--(?:\w{1,20}-)?pass(?:word|phrase)? |sshpass -p ?|redis-cli .{0,99}?-a |requirepass "
    r"|-pass(?:in|out)? pass:|IDENTIFIED BY |identified by (?=')|PASSWORD (?=')"
    r"|<\w{0,20}[Pp]assword>(?=[^<\s]{1,200}<)|set_?[Pp]assword\((?=\\?[\"'])"
    r"|_PASSWORD(?:\\?[\"'], ?(?=\\?[\"'][^\n\"']{1,200}[\"']\))|(?:\s|\\n){1,40}value: ))"
    rf"(?!-){_VALUE}"
)
_PLACEHOLDER = re.compile(
    r"\W*|x+|\$\{.*|\$\(.*|\$[A-Za-z_]+|[<{].*|%\(?\w+[%)]?s?|\[redacted\].*|none|null|nil|true"
    r"|false|undefined|str|string|bytes|bool|boolean|int|any|text|required|optional",
    re.IGNORECASE,
)
_CALL_OR_PATH = re.compile(
    r"[A-Za-z_][\w.]*[(\[](?![^\s)\]]*\d[^\s)\]]*$).*|await|new"
    r"|(~|\.{0,2})(/[\w.-]+){2,}/?|/[a-z]+"
)
# An attribute, or a variable that is named for a secret.
_VARIABLE = re.compile(
    r"[A-Za-z_]+(\.[A-Za-z_]+)+|(\w*_|[a-z]+(?=[A-Z]))?(?i:pass(word|wd)?|pwd?|secret|token|key)"
)
# Words that describe a password without giving it, as in "the password is wrong".
_DESCRIPTION = re.compile(
    r"\w+(ed|ing|ly|ble)|(in)?(correct|valid|secure)|wrong|right|empty|blank|weak|strong|long"
    r"|short|set|unset|unknown|hidden|fine|okay|good|safe|here|there|below|above|different"
    r"|secret|mandatory|present|absent|sent|shown|lost|reset|login|continue"
)
_AFTER_KIND = re.compile(_KIND, re.IGNORECASE)
_LINE_END = re.compile(r"[;,.]?(?:[ \t]*(?:[\r\n#]|\\n|\Z)|\\?[\"'`])")
_MORE_WORDS = re.compile(r"(?: [\w-]{1,30}){0,24}")

# One pass over a text finds all cues.
_CUES = sorted({*_SHAPE_BY_CUE, *_SYNTAX_CUES, *_NAME_STARTS})
_CUE_FINDER = BytesAhoCorasick([cue.encode() for cue in _CUES], implementation=Implementation.DFA)


def redact(text: str, start: int = 0, end: int | None = None) -> str:
    """This span of the text, without any secret that lies in it or across its ends."""
    end = len(text) if end is None else end
    pieces: list[str] = []
    position = start
    spans = _secret_spans(text, max(0, start - MAX_SECRET_CHARS), end + MAX_SECRET_CHARS)
    for first, last in sorted(spans):
        if last > position and first < end:
            if first >= position or not pieces:
                pieces += [text[position:first], REDACTED]
            position = last
    return "".join([*pieces, text[position:end]])


def _secret_spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    # Convert to ASCII first: lowercasing some other letters changes the text's length.
    lowered = text[start:end].encode("ascii", "replace").lower().replace(b"_", b"-")
    if not (hits := _CUE_FINDER.find_matches_as_indexes(lowered, overlapping=True)):
        return
    cues = {_CUES[cue] for cue, _, _ in hits}
    for pattern in {_SHAPE_BY_CUE[cue] for cue in cues if cue in _SHAPE_BY_CUE}:
        for match in pattern.finditer(text, start, end):
            yield match.span(match.lastindex or 0)
    if not cues.isdisjoint(_SYNTAX_CUES):
        yield from map(_value_span, filter(_has_value, _IN_SYNTAX.finditer(text, start, end)))
    for at in (at for cue, at, _ in hits if _CUES[cue] in _NAME_STARTS):
        for pattern, is_secret in ((_ASSIGNED, _assigns_secret), (_STATED, _states_secret)):
            if (found := pattern.match(text, start + at, end)) and is_secret(found):
                yield _value_span(found)


def _value_span(match: re.Match[str]) -> tuple[int, int]:
    if match["quoted"]:
        return match.span("quoted")
    first, last = match.span("bare")
    if match[0].startswith("<"):  # an XML element
        return first, match.string.index("<", first)
    words = match[0].lower().startswith("passphrase") and _MORE_WORDS.match(match.string, last)
    return first, words.end() if words else last


def _has_value(match: re.Match[str]) -> bool:
    """False for a placeholder, a type, or code that fetches the secret."""
    if quoted := match["quoted"]:
        # With a space or a bracket at its start, it lies between two strings and not in one.
        return not (_PLACEHOLDER.fullmatch(quoted) or quoted[0] in " ),")
    bare = match["bare"]
    variable = _VARIABLE.fullmatch(bare) and not _is_shell_assignment(match)
    return not (variable or _CALL_OR_PATH.fullmatch(bare) or _PLACEHOLDER.fullmatch(bare))


def _is_shell_assignment(match: re.Match[str]) -> bool:
    return bool(re.match(r"[A-Z_]+=", match[0]))


def _assigns_secret(match: re.Match[str]) -> bool:
    """Whether `NAME=value` or `name: value` gives a secret. Any word may be a password."""
    if not _has_value(match):
        return False
    value, name = match["quoted"] or match["bare"], match["password"]
    ends_line = bool(_LINE_END.match(match.string, match.end()))
    if not name:
        if match[0].lower().startswith("secret"):
            return len(value) >= 6 and bool(match["quoted"] or ends_line or _looks_random(value))
        # A name such as CACHE_KEY says little by itself.
        has_kind = _AFTER_KIND.match(match.string, match.start())
        vague = match[0].lower().startswith("key") and not has_kind
        plain = (match["quoted"] or _is_shell_assignment(match)) and not vague
        return len(value) >= (16 if vague else 8) and bool(plain or _looks_random(value))
    if match["quoted"] or match["sign"] == "=" or name.lower() == "passphrase":
        return True
    if name.lower() == "pass":  # also a test's result, and a round of work
        return ends_line and not value.lower().startswith("test") and len(value) >= 4
    return _looks_random(value) or (ends_line and not _DESCRIPTION.fullmatch(value))


def _states_secret(match: re.Match[str]) -> bool:
    """Whether a sentence gives a secret, as "the password is Hunter2" does."""
    value, name = match["quoted"] or match["bare"], (match["password"] or "").lower()
    if name == "pass" or not _has_value(match):
        return False
    if not name:
        return len(value) >= (20 if match["sign"] == " " else 12) and _looks_random(value)
    if _looks_random(value):
        return True
    if match["sign"] == " ":
        return bool(match["quoted"]) and match["quote"] != "`"
    if match["quoted"]:
        return True
    ends_sentence = _LINE_END.match(match.string, match.end())
    return bool(ends_sentence and "is" in match["sign"] and not _DESCRIPTION.fullmatch(value))


def _looks_random(value: str) -> bool:
    return len(value) >= 4 and bool(re.search(r"\d|\w[!@#$%^&*+]\w|[a-z][A-Z]{2,}[a-z]", value))
