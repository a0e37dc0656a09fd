"""The ledger: a labelled list of the names that left the payload, updated by each run."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence, Set
from functools import lru_cache

from ctxgc.engine.heap import Heap, Ledger, LedgerName
from ctxgc.engine.keep.authorship import Voice, without_harness
from ctxgc.engine.keep.code_mode import script_output
from ctxgc.engine.keep.note_text import LEDGER_HEADING, common_root
from ctxgc.engine.keep.roots import conversation_of, shared_room
from ctxgc.engine.keep.secrets import redact
from ctxgc.engine.names import NameKind, name_kind, names_in
from ctxgc.engine.plain_text import limit_for_scan, part_text, sent_part_text
from ctxgc.engine.tokens import TokenMeter
from ctxgc.engine.values import Kind, Part, State

# A model makes no use of a longer list.
MAX_LEDGER_TOKENS = 2_500
# A name counts for more each time it is written, and for less with age and in a long listing.
WEIGHTS = {**dict.fromkeys(Voice, 1.0), Voice.PERSON: 2.0, Voice.OUTPUT: 0.1}
DECAY = 0.985
LISTING_EXPONENT = -0.4

_LIBRARY = re.compile(r"(?:site|dist)-packages/|node_modules/|(?:^|/)vendor/|/pkg/mod/|^/usr/")
_KEY_BEFORE = re.compile(
    r"\b([A-Za-z][\w-]{1,40})[\"'*]*\s*[:=][\s*]*(?:\[\s*(?:\"[^\"]*\",\s*)*)?[\"'#`]*\Z"
)
# Up to three words, without the short ones that lead up to the value, such as "is" or "of".
_WORDS_BEFORE = re.compile(
    r"\b((?:[^\W\d_]{3,20} ){0,2}[^\W\d_][\w-]{3,30})(?: [^\W\d_]{1,3}){0,2}[ #*`\"'(]{1,4}\Z"
)
# These mean nothing without a label. Addresses and durations in a trace mean nothing with one.
_BARE_NUMBER = re.compile(r"\d+")
_LITERAL = re.compile(r"0[xob][\da-fA-F]+|\d+(?:[mµn]?s|px|[kKMG]i?B)")
_JSON_KEY = re.compile(r'"([a-z][A-Za-z_]*\d?)": ?')
_STATUS = re.compile(r'"status": ?"([\w ]{1,20})"')


def ledger_room(heap: Heap) -> int:
    max_tokens = min(int(heap.policy.ledger_share * shared_room(heap)), MAX_LEDGER_TOKENS)
    return max_tokens if heap.policy.ledger else 0


class LedgerWriter:
    """The names in a heap's parts and in its ledger, with their weights."""

    def __init__(self, heap: Heap, among: Container[int] | None = None) -> None:
        """`among` has the ids of the parts to read, if not all."""
        conversation, turn, old = conversation_of(heap), heap.cursor.turn, heap.notes.ledger
        self._files = {
            id: min(step.subjects)
            for step in conversation.steps
            if len(step.subjects) == 1 and (step.paths or step.command)
            for id in step.ids
        }
        self._names: dict[int, Set[str]] = {}
        self._weights = weights = defaultdict[str, float](float)
        self._source: dict[str, Part] = {}
        self._labelled = {name.text: name for name in old.names}
        for message, part in heap.walk():
            voice = conversation.voice[part.id]
            if part.state is State.PRUNED or not (among is None or part.id in among):
                continue
            names = self._names[part.id] = heap.names_in(redact(part_text(part)))
            if message.role.is_system:
                continue  # it stays, or has left because it is out of date
            if voice is Voice.OUTPUT and _LIBRARY.search(self._files.get(part.id, "")):
                continue
            if voice is Voice.OUTPUT and part.text.startswith(("{", "[")):
                names = names - set(_JSON_KEY.findall(part.text))  # JSON keys are not names
            if part.kind is Kind.TOOL_RESULT and (own := _without_wrapping(part)) is not None:
                names = names & heap.names_in(own)
            decay = DECAY ** (turn - message.turn)
            weight = WEIGHTS[voice] * decay * (len(names) + 5) ** LISTING_EXPONENT
            for name in names:
                weights[name] += weight
            if part.kind is Kind.TEXT:  # data labels a value better than prose does
                names = {name for name in names if name not in self._source}
            self._source.update(dict.fromkeys(names, part))
        for text, weight, *_ in old.names:
            weights[text] = max(weights[text], weight * DECAY ** (turn - old.turn))
        for name in self._source:
            self._labelled.pop(name, None)

    def ledger(self, heap: Heap, room: int) -> Ledger:
        """The heaviest names that this heap's payload does not show."""
        shown = {*heap.names_in(heap.notes.summary.text), *heap.names_in(heap.notes.note.text)}
        for part in heap.parts.values():
            if part.present and part.kind is not Kind.THOUGHT:
                whole = part.live and part.id in self._names
                shown |= self._names[part.id] if whole else heap.names_in(sent_part_text(part))
        shown.update(*[_path_suffixes(name) for name in shown if "/" in name])
        absent = [name for name in self._weights if name not in shown]
        # Weight for each token spent, going by length: counting every candidate would be slow.
        absent.sort(key=lambda name: (-self._weights[name] / (min(len(name), 30) + 12), name))
        named = (self._name(text) for text in absent if not _is_shown_abbreviated(text, shown))
        return _fit(named, heap.meter, room, heap.cursor.turn)

    def _name(self, text: str) -> LedgerName:
        if text not in self._labelled:
            part = self._source[text]
            self._labelled[text] = LedgerName(text, 0, *self._label(text, part), part.id)
        return LedgerName(text, round(self._weights[text], 6), *self._labelled[text][2:])

    def _label(self, name: str, part: Part) -> tuple[str, str]:
        """The name's label and status: a value's key and record status, or a symbol's file."""
        kind = name_kind(name)
        if kind is NameKind.SYMBOL:
            file = self._files.get(part.id, "").rpartition("/")[2]
            return file * ("." in file), ""
        text = limit_for_scan(part.text)
        if kind not in (NameKind.ID, NameKind.VALUE) or (at := text.find(name)) < 0:
            return "", ""
        before = text[max(0, at - 200) : at]
        keyed = (":" in before or "=" in before) and _KEY_BEFORE.search(before)
        found = keyed or _WORDS_BEFORE.search(before[-50:])
        statuses = _STATUS.findall(text) if text.startswith("{") and at < 40 else []
        label = found[1] if found and redact(found[1]) == found[1] else ""
        return label, statuses[0] if len(statuses) == 1 else ""


def _without_wrapping(result: Part) -> str | None:
    """If a client has added to it: Claude Code its gauges, or Codex an id for each piece."""
    if result.text.endswith("</system-reminder>"):
        return without_harness(part_text(result))
    return script_output(part_text(result)) if result.text.startswith("Script ") else None


def remove_from_ledger(
    ledger: Ledger, meter: TokenMeter, should_remove: Callable[[LedgerName], bool]
) -> Ledger:
    kept = [name for name in ledger.names if not should_remove(name)]
    if len(kept) == len(ledger.names):
        return ledger
    return _fit(kept, meter, ledger.tokens, ledger.turn)


def _fit(ranked: Iterable[LedgerName], meter: TokenMeter, room: int, turn: int) -> Ledger:
    left = room - meter.count(LEDGER_HEADING)
    chosen: dict[str, LedgerName] = {}
    implied: set[str] = set()
    for name in ranked:
        if left < -room // 2:  # folders and labels are shared, so there is more room than it seems
            break
        if name.text in implied or _is_uninformative(name):
            continue
        within, cost = _footprint(name.text, meter)
        implied |= within
        for other in within:
            chosen.pop(other, None)
        chosen[name.text] = name
        left -= cost
    names = list(chosen.values())
    while names:
        text = _render(names)
        if (tokens := meter.count(text)) <= room:
            return Ledger(text, tokens, tuple(names), turn)
        del names[-max(1, len(names) * (tokens - room) // tokens) :]
    return Ledger()


@lru_cache(maxsize=4_096)
def _footprint(name: str, meter: TokenMeter) -> tuple[frozenset[str], int]:
    """The other names that listing this one shows, and about how many tokens it takes."""
    within = frozenset({*names_in(name), *_path_suffixes(name)} - {name})
    return within, meter.count(" " + "/".join(name.split("/")[-3:]))


def _is_uninformative(name: LedgerName) -> bool:
    bare = name_kind(name.text) is NameKind.VALUE or _BARE_NUMBER.fullmatch(name.text)
    return bool(
        (bare and not name.label) or _LITERAL.fullmatch(name.text) or _LIBRARY.search(name.text)
    )


def _render(names: Sequence[LedgerName]) -> str:
    root = common_root(name.text for name in names if name_kind(name.text) is NameKind.FILE)
    labels, places = Counter(name.label for name in names), list(NameKind)
    groups: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
    for name in names:
        kind, text = name_kind(name.text), name.text
        heading = str(kind)
        if kind is NameKind.FILE and root and text.startswith(f"{root}/"):
            heading, text = f"{kind} in {root}/", text.removeprefix(f"{root}/")
        elif kind is NameKind.SYMBOL and name.label and labels[name.label] > 2:
            heading = f"{kind} in {name.label}"
        elif kind in (NameKind.ID, NameKind.VALUE) and name.label:
            heading = name.label
        order = places.index(NameKind.ID if kind is NameKind.VALUE else kind)
        groups[order, heading].append(text + f" ({name.status})" * bool(name.status))
    lines = (f"{heading}: {_joined(groups[n, heading])}" for n, heading in sorted(groups))
    return "\n".join([LEDGER_HEADING, *lines])


def _joined(names: list[str]) -> str:
    """A comma would add a fifth to a name's tokens, so only names with spaces in them get one."""
    return (", " if any(" " in name for name in names) else " ").join(names)


def _is_shown_abbreviated(name: str, shown: Set[str]) -> bool:
    """Whether the payload has this path in the note's short form, under $ROOT."""
    return name.startswith("/") and any(f"ROOT/{tail}" in shown for tail in _path_suffixes(name))


def _path_suffixes(name: str) -> list[str]:
    """The shorter ways of writing a path."""
    steps = name.split("/")
    return ["/".join(steps[start:]) for start in range(1, len(steps))]
