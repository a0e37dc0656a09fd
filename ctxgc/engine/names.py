"""The things in a text that have to be remembered exactly: paths, symbols, ids and values."""

import re
from enum import StrEnum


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
    r"(?:[\w.~-]*/)+[\w.-]*\w\.[A-Za-z]\w{0,4}(?![\w/])"
    r"|[\w-]+\.(?:py|[jt]sx?|json|ya?ml|toml|md|rst|txt|csv|pdf|html|css|sql|sh|rs|go|java|log)\b"
)
_VALUE = re.compile(
    r"(?=[\d$€£¥])(?:[$€£¥]\d(?:[\d,.]*\d)?|(?<![\w.,-])(?:\d{4}-\d\d-\d\d(?!\d)"
    r"|\d(?:[\d,.]{{0,16}}\d)? (?:USD|EUR|GBP|JPY|CHF|dollars|euros|yen)\b"
    rf"|\d\d? {_MONTH}(?: \d{{4}})?\b))"
)
_CODED_ID = re.compile(r"\b[A-Z][A-Z\d]*(?:-[A-Z\d]+)+\b|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}")
_RUN = re.compile(r"[^\s<>\"'`()\[\]{}\\,;|*=]+")
_WORD = re.compile(r"\w+", re.ASCII)
_COMPOUND = re.compile(r"[^\W_]_+[^\W_]|[a-z][A-Z]")
_NUMBERED = re.compile(r"[A-Za-z]\d|\d[A-Za-z]|\d{5}")
_OF_A_TIME = re.compile(r"\d\dT\d\d|\d+Z")
_DIGIT = re.compile(r"\d")


def names_in(text: str) -> set[str]:
    found = set(_VALUE.findall(text))
    for run in set(_RUN.findall(text)):
        # Most runs are plain words; very long ones are encoded data.
        if len(run) < 5 or len(run) > 400 or (run.isalpha() and run[1:].islower()):
            continue
        if "@" in run or "://" in run:
            found.update(_LINK.findall(run))
        elif "." in run:
            found.update(path.removeprefix("./") for path in _FILE.findall(run))
        if "-" in run:
            found.update(id for id in _CODED_ID.findall(run) if _DIGIT.search(id))
        found.update(
            word
            for word in _WORD.findall(run)
            if len(word) >= 5
            and (_COMPOUND.search(word) or _NUMBERED.search(word))
            and not _OF_A_TIME.fullmatch(word)
        )
    return {name for name in found if len(name) <= LONGEST_NAME}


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
