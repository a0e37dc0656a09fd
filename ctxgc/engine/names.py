"""Finding names: the paths, symbols, ids and values that must be remembered exactly."""

import re
from enum import StrEnum
from functools import lru_cache
from itertools import chain


class NameKind(StrEnum):
    """Each value is the ledger's heading for it."""

    FILE = "Files"
    SYMBOL = "Symbols"
    ID = "Ids"
    VALUE = "Dates and amounts"
    LINK = "Links and addresses"


MAX_NAME_CHARS = 120

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_CURRENCY = "(?:USD|EUR|GBP|JPY|CHF|dollars|euros|yen)"
_LINK = re.compile(r"https?://[^\s<>\"'`()\[\]{}\\]*[\w/]|[\w.+-]+@[\w-]+(?:\.[A-Za-z]{2,})+")
_FILE = re.compile(
    r"(?<!/)(?!//)(?:[\w.~-]*/)+[\w.-]*\w\.[A-Za-z]\w{0,4}(?![\w/])"
    r"|[\w-]+\.(?:py|[jt]sx?|json|ya?ml|toml|md|rst|txt|csv|pdf|html|css|sql|sh|rs|go|java|log)\b"
)
_VALUE = re.compile(
    r"(?=[\d$€£¥])(?:[$€£¥]\d(?:[\d,.]*\d)?|(?<![\w.,-])(?:\d{4}-\d\d-\d\d(?:T\d\d:\d\d[\d:.]*Z?)?(?!\d)"
    rf"|\d(?:[\d,.]{{0,16}}\d)? {_CURRENCY}\b"
    rf"|\d\d? {_MONTH}(?: \d{{4}})?\b))"
)
# Where a value may start. Searching for this is far quicker than for _VALUE.
_VALUE_START = re.compile(r"[$€£¥0-9](?:(?<![0-9])|[0-9,.]{0,17}+(?: [A-Zdey]|-\d\d-))")
# Most texts have no value. This tells so in a tenth of the time, in one whose digits are all 0.
_VALUE_CUE = re.compile(rf"0(?:-00-| {_CURRENCY}| {_MONTH}|(?<=\$0))".encode())
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_CODED_ID = re.compile(
    r"\b[A-Z][A-Z\d]*(?:-[A-Z\d]+)+\b|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.ASCII
)
_PUNCTUATION = b"<>\"'`()[]{}\\,;|*="
_SEPARATORS = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_WORD = re.compile(r"\w{5,}", re.ASCII)
_NAME_SHAPE = re.compile(r"[^\W_]_+[^\W_]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]|\d{5}")
_FRACTION = re.compile(r"(?<=\d\.)\d{7,}")
_TIMESTAMP_PIECE = re.compile(r"\d\dT\d\d|\d+Z")
_DIGIT = re.compile(r"\d")
_JSON = re.compile(r'[\s\[{]*"')
_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\u001b|\\033)\[[\d;]*m")
_GLOB_END = re.compile(r"\*[_/][\w./-]*\.\w+\b(?!\*)")  # not the start of **bold** text
_ESCAPED_BREAK = re.compile(r"\\[\\nrt]")


def names_in(text: str) -> set[str]:
    # Remove escapes first: the `n` of an escaped newline or the `m` of a colour code would stick to
    # the next name.
    if _JSON.match(text) or "\\n" in text:
        text = _ESCAPED_BREAK.sub("\n", text)
    if "[0m" in text:
        text = _COLOUR.sub(" ", text)
    if "*" in text:
        text = _GLOB_END.sub(" ", text)
    encoded = text.encode(errors="replace")
    spaced = encoded.translate(_SEPARATORS).decode()
    # Very long runs are encoded data.
    words = [word for word in set(spaced.split()) if 5 <= len(word) <= 400]
    found = set(chain.from_iterable(map(_names_in_word, words)))
    if (
        "€" in text
        or "£" in text
        or "¥" in text
        or _VALUE_CUE.search(encoded.translate(_DIGITS_TO_ZERO))
    ):
        values = (_VALUE.match(text, start.start()) for start in _VALUE_START.finditer(text))
        found.update(value[0] for value in values if value and len(value[0]) <= MAX_NAME_CHARS)
    return found


@lru_cache(maxsize=32_768)
def _names_in_word(word: str) -> tuple[str, ...]:
    if word.isalpha() and word[1:].islower():
        return ()
    found = [
        match
        for match in _WORD.findall(_FRACTION.sub("", word) if "." in word else word)
        if _NAME_SHAPE.search(match) and not _TIMESTAMP_PIECE.fullmatch(match)
    ]
    if "@" in word or "://" in word:
        found += _LINK.findall(word)
    elif "." in word:
        found += (path.removeprefix("./") for path in _FILE.findall(word))
    if "-" in word:
        found += (id for id in _CODED_ID.findall(word) if _DIGIT.search(id))
    return tuple(name for name in found if len(name) <= MAX_NAME_CHARS)


@lru_cache(maxsize=8_192)
def name_kind(name: str) -> NameKind:
    if _LINK.fullmatch(name):
        return NameKind.LINK
    if _VALUE.fullmatch(name):
        return NameKind.VALUE
    if "." in name:
        return NameKind.FILE
    is_id = len(_DIGIT.findall(name)) >= 3 or (name.isupper() and "_" not in name)
    return NameKind.ID if is_id else NameKind.SYMBOL
