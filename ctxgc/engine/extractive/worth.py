"""How much a quote matters later, judged from its speaker and its wording alone.

The cue words are English. In other languages a quote is judged by its speaker, names and figures.
"""

import re

from ctxgc.engine.extractive.excerpts import CALL, EARLIER, REPLY, RESULT, USER, Excerpt
from ctxgc.engine.names import names_in


def _cues(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


_RULE = _cues(
    r"(?:^|[,;:] |please |and |but |you )(?:do not|don['’]?t|never|always)"
    r"(?! (?:know|think|see|mind|worry|forget|give up|bother)\b)"
    r"|must(?! (?:be|have|feel)\b)|make sure|from now on|at all times|no more than|rules?:"
    r"|(?:i|we)(?:['’]d| would)? prefer|allerg(?:y|ic)|vegetarian|vegan|(?:our|my) budget"
    r"|(?:has|have) to (?:keep|stay)|keep .{1,50} as (?:it is|is|they are)"
)
_REVERSAL = _cues(
    r"cancel|never ?mind|forget (?:about|that|the|it)|scrap|skip|drop (?:the|that|it)|instead"
    r"|changed? (?:of plan|my mind|our minds?)|no longer|don['’]t bother|revert|undo"
)
_REQUEST = _cues(
    r"please|can you|could you|would you|i need|i want|i['’]d like|we need|we want|let['’]s|should"
    r"|^(?:now |also |then |ok,? )?(?:add|fix|make|write|change|update|remove|run|create|implement"
    r"|check|find|show|use|move|rename|book|send|read|explain|do)"
)
_OUTCOME = _cues(
    r"(?:i|we)(?:['’]ve| have)? (?:now |also |just )?(?:\w+ed|sent|made|set|put|ran|wrote|built"
    r"|left)"
    r"|(?:has|have|is|are|was|were) (?:now|been|successfully)|^(?:done|fixed|added|updated|removed)"
    r"|now (?:pass\w*|works?)|all (?:\d+ )?(?:the )?tests pass\w*"
)
_FINDING = _cues(
    r"(?:issue|problem|bug|cause|reason|fix|solution) (?:is|was)|root cause|because|turns out"
    r"|ruled? out|confirm(?:s|ed)|explains|stands out|so (?:it|the|that|this)"
    r"|decided?|i recommend|go(?:ing)? with|which means|that['’]s why"
)
_NARRATION = _cues(
    r"^(?:(?:now|first|next|ok|okay|good|great|actually|wait),? )*(?:let me|let['’]s|i['’]ll"
    r"|i will|i need to|i should|we need to)|let me know|anything else|feel free|happy to"
)
_HEDGE = _cues(r"might|maybe|perhaps|could be|seems|i think|probably")
_MID_THOUGHT = _cues(r"and|but|so|wait|if|then|it|that one|this one|they|because")
_PERSONAL = _cues(r"my|our|i|we")
_SPECIFIC = re.compile(r"\d+|(?<=[a-z,] )[A-Z][a-z]+|`[^`]+`")


def is_rule(excerpt: Excerpt) -> bool:
    said = excerpt.speaker.startswith(USER) and not excerpt.text.endswith("?")
    return said and bool(_RULE.search(excerpt.text))


def asks(excerpt: Excerpt) -> bool:
    return not is_rule(excerpt) and bool(
        _REQUEST.search(excerpt.text) or excerpt.text.endswith("?")
    )


def worth(excerpt: Excerpt) -> float:
    speaker, text = excerpt.speaker, excerpt.text
    if speaker in (CALL, RESULT, EARLIER):
        return {CALL: 3.0, RESULT: 2.0, EARLIER: 8.0}[speaker]
    details = min(3.0, len(names_in(text)) + 0.5 * len(_SPECIFIC.findall(text)))
    if speaker.startswith(USER):
        return _of_a_person(excerpt, details)
    if _NARRATION.search(text) or text.endswith(("?", ":")) or len(text) < 25:
        return 0
    final = speaker == REPLY
    base = 4 if _OUTCOME.search(text) else 3.5 if _FINDING.search(text) else 1.4
    unsure = _HEDGE.search(text) or _MID_THOUGHT.match(text)
    return (base + 0.6 * details) * (1.1 if final else 0.9) * (0.5 if unsure else 1)


def _of_a_person(excerpt: Excerpt, details: float) -> float:
    text = excerpt.text
    if is_rule(excerpt):
        return 12 + details
    if _REVERSAL.search(text) and not text.endswith("?"):
        return 9 + details
    substance = min(1.0, len(text) / 50)  # "Yes please." has none
    if _REQUEST.search(text):
        return substance * (5.5 + details)
    if text.endswith("?"):
        return substance * (2.5 + details)
    return substance * (3.5 + bool(_PERSONAL.search(text)) + 1.5 * details)
