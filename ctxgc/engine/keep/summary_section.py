"""Formatting a summary as a section of the collector's note."""

import re
from functools import lru_cache

NO_FINDINGS = "No findings."
FINDINGS_LABEL = "What you found along the way, oldest first. Later work may have overtaken it."
REPORTED = "A sub-agent's output: "
RULES_HEADING = "## Standing rules, in the person's own words"

FINDING_LINE = re.compile(rf"- (?:{REPORTED})?(?P<text>.*) \(part (?P<part>\d{{1,9}})\)")
RULE_LINE = re.compile(r"- \[(?P<message>\d{1,9})\] (?P<speaker>User[^:]*): (?P<text>.*)")

_PERSON = re.compile(r"<person [^>]*>(.*?)</person>", re.DOTALL)
_HEADING_OR_CODE = re.compile(r"^(```|~~~).*?(?:^\1|\Z)|^(#{1,6})(?= )", re.MULTILINE | re.DOTALL)
_EMPTY_LIST = re.compile(
    rf"^(?:{re.escape(FINDINGS_LABEL)}|{re.escape(RULES_HEADING)})(?:\n\n|\n?\Z)", re.MULTILINE
)


@lru_cache(maxsize=64)
def summary_section(summary: str, note: str) -> str:
    """Drop the findings and rules that the note already quotes, and demote the headings to ###."""
    quoted = _plain(note) if FINDING_LINE.search(summary) else ""
    by_person = _plain(" ".join(_PERSON.findall(note))) if RULE_LINE.search(summary) else ""

    def repeats(line: str) -> bool:
        if rule := RULE_LINE.fullmatch(line):
            return _plain(rule["text"]) in by_person
        finding = FINDING_LINE.fullmatch(line)
        return bool(finding and _plain(finding["text"]) in quoted)

    text = "\n".join(line for line in summary.split("\n") if not repeats(line))
    text = _EMPTY_LIST.sub("", text).strip()
    levels = [len(found[2]) for found in _HEADING_OR_CODE.finditer(text) if found[2]]
    deeper = "#" * (3 - min(levels, default=3))
    return _HEADING_OR_CODE.sub(lambda m: (m[2] + deeper)[:6] if m[2] else m[0], text)


def _plain(text: str) -> str:
    return " ".join(text.replace("**", "").split())
