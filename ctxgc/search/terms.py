"""Parse a search query into terms. There are no operators, so every query is valid."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, lru_cache

import snowballstemmer

from ctxgc.search.entries import OVERLAP_CHARS, clean_for_search

MAX_QUERY_CHARS = 1_000
MAX_TERMS = 16

# Thai, Lao, Myanmar, Khmer, Chinese, Japanese and Korean, where spaces don't set words apart.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff66-\uff9f"
    "\U00020000-\U0003ffff"
)
_LETTER = rf"[^\W_{_UNSPACED}]"
_WORD = re.compile(f"{_LETTER}+")
_TOKEN = re.compile(r'(?<!\S)["“]([^"“”]*[^"“”\s][^"“”]*)["”](?![^\s.,;:?!])|\S+')
_ACCENTED = re.compile("[\u00c0-\u024f]")
_POSSESSIVE = re.compile(r"(?<=\w)['’]s$", re.IGNORECASE)
_STOP_WORDS = frozenset(
    re.findall(
        r"\S+",
        """a about after all also am an and any are as at be been before being both but by can
        could did do does doing during each for from had has have having he her hers him his how
        i if in into is it its many me might much my of on or our she should so some such than
        that the their them then there these they this those to us was we were what when where
        which while who whom whose why will with would you your
        aren't can't didn't doesn't don't i'm i've isn't wasn't won't""",
    )
)


class MatchQuality(IntEnum):
    """How a stretch of text matches a term."""

    INSIDE = 1  # "handler" in "requesthandler"
    PREFIX = 2  # "INV-1" in "INV-19"
    WHOLE = 3


@dataclass(frozen=True, eq=False)  # hashed by identity, which is much faster
class Term:
    """A word, which matches by its stem, or a literal, which matches character for character."""

    text: str
    literal: bool

    @property
    def words(self) -> str:
        return " ".join(_WORD.findall(self.text))

    def find(self, text: str) -> Iterator[tuple[int, int, MatchQuality]]:
        # A case-sensitive pattern on lowered text is many times faster, so use it when possible.
        plain = _lowered(text) if self.text.isascii() else None
        stems, literals = self._patterns if plain is None else self._plain_patterns
        if not self.literal:
            for match in stems.finditer(plain or text):
                if not _inside_word(text, match.start()) and _stem(match[0]) == _stem(self.text):
                    yield *match.span(), MatchQuality.WHOLE
        for match in literals.finditer(plain or text):
            start, end = match.span()
            if _inside_word(text, start):
                yield start, end, MatchQuality.INSIDE
            elif _inside_word(text, end):
                yield start, end, MatchQuality.PREFIX
            elif self.literal:
                yield start, end, MatchQuality.WHOLE

    @cached_property
    def _stem_prefix(self) -> str:
        """Only words with this prefix can share the term's stem, so only they are stemmed."""
        stem = _stem(self.text)
        return stem[: max(2, len(stem) - 1)]

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        start, text = "".join(map(_with_accents, self._stem_prefix)), re.escape(self.text)
        return re.compile(f"(?i)(?:{start}|{text}){_LETTER}*"), re.compile(f"(?i){text}")

    @cached_property
    def _plain_patterns(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        start, text = re.escape(self._stem_prefix), re.escape(self.text.lower())
        starts = start if text.startswith(start) else f"(?:{start}|{text})"
        return re.compile(f"{starts}{_LETTER}*"), re.compile(text)


@dataclass(frozen=True, slots=True)
class Query:
    verbatim: Term
    terms: tuple[Term, ...]


def parse_query(text: str) -> Query:
    text = clean_for_search(text[:MAX_QUERY_CHARS]).strip()
    terms = list({term.text.lower(): term for term in map(_term, _TOKEN.finditer(text))}.values())
    significant = [term for term in terms if not _is_stop_word(term)]
    return Query(Term(text, literal=True), tuple((significant or terms)[:MAX_TERMS]))


def _term(token: re.Match[str]) -> Term:
    if quoted := token[1]:
        return Term(quoted[:OVERLAP_CHARS], literal=True)
    bare = _POSSESSIVE.sub("", token[0].lstrip("\"'“‘(`¿¡").rstrip("\"'”’()`.,;:?!。？！"))
    text = (bare or token[0])[:OVERLAP_CHARS]
    return Term(text, literal=not _WORD.fullmatch(text))


def _is_stop_word(term: Term) -> bool:
    acronym = len(term.text) > 1 and term.text.isupper()  # "IT", "US"
    return not acronym and term.text.lower().replace("’", "'") in _STOP_WORDS


def _inside_word(text: str, position: int) -> bool:
    """True if this position is in the middle of a word."""
    return 0 < position < len(text) and bool(_WORD.fullmatch(text, position - 1, position + 1))


@lru_cache(maxsize=1)  # every term is looked for in one text before the next
def _lowered(text: str) -> str | None:
    """None if the text has accented Latin letters: lowering one of them changes the length."""
    return text.lower() if text.isascii() or not _ACCENTED.search(text) else None


def _with_accents(letter: str) -> str:
    return f"[{letter}\u00c0-\u024f]" if letter.isascii() else re.escape(letter)


@lru_cache(maxsize=10_000)
def _stem(word: str) -> str:
    letters = unicodedata.normalize("NFD", word.lower())
    plain = re.sub("(?<=[a-z])[\u0300-\u036f]+", "", letters)
    # A stemmer holds state, so threads can't share one.
    return str(snowballstemmer.stemmer("porter").stemWord(unicodedata.normalize("NFC", plain)))
