"""How much a quote matters later, judged from its speaker and its wording alone.

Most cue words are English. In other languages a quote is judged by its speaker, names and figures.
"""

import re

from ctxgc.engine.names import names_in
from ctxgc.summaries.extractive.excerpts import CALL, EARLIER, REPLY, RESULT, USER, SummaryQuote


def _phrases(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{pattern})\b", re.IGNORECASE)


_RULE = _phrases(
    r"(?:^|[,;:] |please |and |but |you )(?:do not|don['’]?t|never|always)"
    r"(?! (?:know|think|see|mind|worry|forget|give up|bother)\b)"
    r"|must(?! (?:be|have|feel)\b)|make sure|from now on|at all times|no more than|rules?:"
    r"|(?:i|we)(?:['’]d| would)? prefer|allerg(?:y|ic)|vegetarian|vegan|(?:our|my) budget"
    r"|(?:has|have) to (?:keep|stay)|keep .{1,50} as (?:it is|is|they are)"
)
_REVERSAL = _phrases(
    r"cancel|never ?mind|forget (?:about|that|the|it)|scrap|skip|drop (?:the|that|it)|instead"
    r"|changed? (?:of plan|my mind|our minds?)|no longer|don['’]t bother|revert|undo"
)
_REQUEST = _phrases(
    r"please|can you|could you|would you|i need|i want|i['’]d like|we need|we want|let['’]s|should"
    r"|^(?:now |also |then |ok,? )?(?:add|fix|make|write|change|update|remove|run|create|implement"
    r"|check|find|show|use|move|rename|book|send|read|explain|do)"
)
_OUTCOME = _phrases(
    r"(?:i|we)(?:['’]ve| have)? (?:now |also |just )?(?:\w+ed|sent|made|set|put|ran|wrote|built"
    r"|left)"
    r"|(?:has|have|is|are|was|were) (?:now|been|successfully)|^(?:done|fixed|added|updated|removed)"
    r"|now (?:pass\w*|works?)|all (?:\d+ )?(?:the )?tests pass\w*"
)
_FINDING = re.compile(
    r"\b(?:(?:issue|problem|bug|cause|reason|fix|solution|culprit)(?: here)? (?:is|was)|root cause"
    r"|because|caused by|due to|turns out|ruled? out|not the (?:cause|problem|issue)|pre-?existing"
    r"|unrelated|confirms|explains|decided?|i recommend|go(?:ing)? with|instead of|which means"
    r"|that['’]s why|(?:still|remains?) (?:open|to be)|not (?:yet|allowed|possible|eligible)"
    r"|porque|causa|parce que|weil|ursache|perché|потому что|причина)\b|因为|原因|由于|ため|때문",
    re.IGNORECASE,
)
_NARRATION = _phrases(
    r"let me|let['’]s|(?:i|we)(?:['’]ll| will| need to| should| want to| can see| am going to)"
    r"|i['’]m going to|^now,? (?:add|update|run|check|fix)"
)
_COURTESY = _phrases(
    r"^thanks?|thank you|you['’]re (?:very )?welcome|have a \w+ day"
    r"|(?:can|to|['’]ll|will) (?:\w+ly )?(?:help|assist) (?:you|with)"
    r"|let me know|anything else|feel free|(?:happy|glad) to|(?:i['’]m|i am) sorry|i apologi[sz]e"
    r"|i (?:\w+ly )?(?:understand|appreciate)|(?:good|great) (?:question|point|catch)"
)
_HEDGE = _phrases(
    r"might|maybe|perhaps|could be|seems|i think|i believe|probably|likely|possible fix"
)
_MID_THOUGHT = _phrases(
    r"and|but|so|or|no(?=,)|wait|actually|hmm|if|then|it|that|they|these|because|another|still|same"
    r"|this (?:is|means|suggests|should|would|will)"
)
_PERSONAL = _phrases(r"my|our|i|we")
_SPECIFIC = re.compile(r"\d+|(?<=[a-z,] )[A-Z][a-z]+|`[^`]+`")
_CODE_OR_FIGURE = re.compile(r"`[^`]+`|\d\d+")
_STATEMENT = re.compile(r"[.!。！।…][\"'`)”]*$")


def is_rule(excerpt: SummaryQuote) -> bool:
    said = excerpt.speaker.startswith(USER) and not excerpt.text.endswith("?")
    return said and bool(_RULE.search(excerpt.text))


def is_request(excerpt: SummaryQuote) -> bool:
    asking = _REQUEST.search(excerpt.text) or excerpt.text.endswith("?")
    return bool(asking) and not is_rule(excerpt)


def quote_score(excerpt: SummaryQuote) -> float:
    speaker, text = excerpt.speaker, excerpt.text
    if speaker in (CALL, RESULT, EARLIER):
        return {CALL: 3.0, RESULT: 2.0, EARLIER: 8.0}[speaker]
    details = min(3.0, len(names_in(text)) + 0.5 * len(_SPECIFIC.findall(text)))
    if speaker.startswith(USER):
        return _user_quote_score(excerpt, details)
    if is_filler(text) or len(text.encode()) < 25:
        return 0
    base = 4 if _OUTCOME.search(text) else 3.5 if _FINDING.search(text) else 1.2
    unsure = _HEDGE.search(text) or _MID_THOUGHT.match(text)
    return (base + 0.6 * details) * (1.1 if speaker == REPLY else 0.9) * (0.5 if unsure else 1)


def is_filler(text: str) -> bool:
    """Whether a sentence of the agent's only asks, is polite, or announces what comes next."""
    is_lead_in = text.endswith(("?", ":", "？", "："))
    return is_lead_in or bool(_NARRATION.search(text) or _COURTESY.search(text))


def gives_reason(text: str) -> bool:
    return bool(_FINDING.search(text))


def finding_score(text: str) -> float:
    """0 unless the text is a whole statement that gives a reason or names something exact."""
    if len(text.encode()) < 45 or not _STATEMENT.search(text) or _MID_THOUGHT.match(text):
        return 0
    if is_filler(text) or _HEDGE.search(text):
        return 0
    details = min(2, len(names_in(text)) or len(_CODE_OR_FIGURE.findall(text)))
    if gives_reason(text):
        return 3 + details
    return 0 if _OUTCOME.search(text) else details


def _user_quote_score(excerpt: SummaryQuote, details: float) -> float:
    text = excerpt.text
    if is_rule(excerpt):
        return 12 + details
    if _REVERSAL.search(text) and not text.endswith("?"):
        return 9 + details
    if _COURTESY.match(text) and not (details or _REQUEST.search(text)):
        return 0
    substance = min(1.0, len(text) / 50)  # "Yes please." has none
    if _REQUEST.search(text):
        return substance * (5.5 + details)
    if text.endswith("?"):
        return substance * (2.5 + details)
    return substance * (3.5 + bool(_PERSONAL.search(text)) + 1.5 * details)
