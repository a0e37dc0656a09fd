"""The things in a text that have to be remembered exactly: paths, symbols, ids and values."""

import re
from enum import StrEnum
from functools import lru_cache


class NameKind(StrEnum):
    """Each value is the ledger's heading for it."""

    FILE = "Files"
    SYMBOL = "Symbols"
    ID = "Ids"
    VALUE = "Dates and amounts"
    LINK = "Links and addresses"


LONGEST_NAME = 120

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}"
_LINK = re.compile(r"https?://[^\s<>\"'`()\[\]{}\\]*[\w/]|[\w.+-]+@[\w-]+(?:\.[A-Za-z]{2,})+")
_FILE = re.compile(
    r"(?<!/)(?!//)(?:[\w.~-]*/)+[\w.-]*\w\.[A-Za-z]\w{0,4}(?![\w/])"
    r"|[\w-]+\.(?:py|[jt]sx?|json|ya?ml|toml|md|rst|txt|csv|pdf|html|css|sql|sh|rs|go|java|log)\b"
)
_VALUE = re.compile(
    r"(?=[\d$€£¥])(?:[$€£¥]\d(?:[\d,.]*\d)?|(?<![\w.,-])(?:\d{4}-\d\d-\d\d(?:T\d\d:\d\d[\d:.]*Z?)?(?!\d)"
    r"|\d(?:[\d,.]{0,16}\d)? (?:USD|EUR|GBP|JPY|CHF|dollars|euros|yen)\b"
    rf"|\d\d? {_MONTH}(?: \d{{4}})?\b))"
)
# Far quicker to search for than the value itself.
_VALUE_START = re.compile(r"[$€£¥0-9](?:(?<![0-9])|[0-9,.]{0,17}+(?: [A-Zdey]|-\d\d-))")
_CODED_ID = re.compile(
    r"\b[A-Z][A-Z\d]*(?:-[A-Z\d]+)+\b|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.ASCII
)
_BETWEEN = b"<>\"'`()[]{}\\,;|*="
_SEPARATORS = bytes.maketrans(_BETWEEN, b" " * len(_BETWEEN))
_WORD = re.compile(r"\w{5,}", re.ASCII)
_NAME_SHAPE = re.compile(r"[^\W_]_+[^\W_]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]|\d{5}")
_FRACTION = re.compile(r"(?<=\d\.)\d{7,}")
_OF_A_TIME = re.compile(r"\d\dT\d\d|\d+Z")
_DIGIT = re.compile(r"\d")
_JSON = re.compile(r'[\s\[{]*"')
_COLOUR = re.compile(r"(?:\x1b|\\x1b|\\u001b|\\033)\[[\d;]*m")
_GLOB_END = re.compile(r"\*[_/][\w./-]*\.\w+\b(?!\*)")  # not the start of **bold** text
_ESCAPED_BREAK = re.compile(r"\\[\\nrt]")


def names_in(text: str) -> set[str]:
    # Or the `n` of a line break, or the end of a colour's code, would join the name after it.
    if _JSON.match(text) or "\\n" in text:
        text = _ESCAPED_BREAK.sub("\n", text)
    if "[0m" in text:
        text = _COLOUR.sub(" ", text)
    if "*" in text:
        text = _GLOB_END.sub(" ", text)
    spaced = text.encode(errors="replace").translate(_SEPARATORS).decode()
    # Very long runs are encoded data.
    runs = {run for run in spaced.split() if 5 <= len(run) <= 400}
    values = (_VALUE.match(text, start.start()) for start in _VALUE_START.finditer(text))
    found = {value[0] for value in values if value and len(value[0]) <= LONGEST_NAME}
    return found.union(*map(_names_in_run, runs))


@lru_cache(maxsize=32_768)
def _names_in_run(run: str) -> tuple[str, ...]:
    if run.isalpha() and run[1:].islower():
        return ()
    found = [
        word
        for word in _WORD.findall(_FRACTION.sub("", run) if "." in run else run)
        if _NAME_SHAPE.search(word) and not _OF_A_TIME.fullmatch(word)
    ]
    if "@" in run or "://" in run:
        found += _LINK.findall(run)
    elif "." in run:
        found += (path.removeprefix("./") for path in _FILE.findall(run))
    if "-" in run:
        found += (id for id in _CODED_ID.findall(run) if _DIGIT.search(id))
    return tuple(name for name in found if len(name) <= LONGEST_NAME)


@lru_cache(maxsize=8_192)
def kind_of(name: str) -> NameKind:
    if _LINK.fullmatch(name):
        return NameKind.LINK
    if _VALUE.fullmatch(name):
        return NameKind.VALUE
    if "." in name:
        return NameKind.FILE
    return (
        NameKind.ID
        if len(_DIGIT.findall(name)) >= 3 or (name.isupper() and "_" not in name)
        else NameKind.SYMBOL
    )
