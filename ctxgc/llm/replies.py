"""Check that a model's reply is a usable summary, and not a refusal, an error or a loop."""

import re

from ctxgc.engine.keep.secrets import redact
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.tokens import TokenMeter
from ctxgc.llm.client import Completion
from ctxgc.llm.failures import ModelFailure, PromptTruncated

# A reply may be up to this multiple of the requested size.
SIZE_TOLERANCE = 1.25
LOOP_WORDS = 6

# Finish reasons, with the words that compatible servers use in place of OpenAI's.
_NORMAL_ENDS = ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete")
_CALL_ENDS = ("tool_calls", "function_call", "tool_use")
CUT_BY_LIMIT = ("length", "max_tokens")
CUT_BY_WINDOW = ("model_length", "model_context_window_exceeded")
# No server's window is smaller, so a lower count is a placeholder, or leaves out what was cached.
MIN_WINDOW = 500

_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?(</\1>|\Z)", re.DOTALL)
_REFUSAL = re.compile(
    r"\W*(i['’]?m sorry|i am sorry|sorry\b|i apologi[sz]e|as an ai|unfortunately,? i"
    r"|i(['’]m| am)? (can['’]?t|cannot|can not|won['’]t|will not|unable|not able|must decline))",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"\W*((\w*error|exception)\"?( code)?(:| \d{3}| generating| occurred)|traceback \(|an error "
    r"|rate limit|internal server error|service unavailable|bad gateway|too many requests)",
    re.IGNORECASE,
)
# In any language: a Markdown heading, a start in bold, or a few words alone or before a colon.
_HEADING = re.compile(
    r"^[ \t]*(?:#{1,6} *\S|(?:\d+[.)] *)?[^\W\d][\w &/]{0,24}$"
    r"|(?:[-*] |\d+[.)] *)?(?:\*\*[^*\n]{1,40}\*\*|[^\W\d][\w &/]{0,30}[:：]))",
    re.MULTILINE,
)


class ReplyTooLong(ModelFailure):
    pass


def visible_text(completion: Completion) -> str:
    return _THINKING.sub("", completion.text).strip()


def check_finished(completion: Completion) -> None:
    """Raise Failure unless the model ended its reply normally."""
    reason = completion.finish_reason
    if reason not in _NORMAL_ENDS and not (reason in _CALL_ENDS and completion.tool_calls):
        raise ModelFailure(
            f"the model did not finish (finish reason: {shorten(reason, 60) or 'none'})"
        )


def check_prompt_not_truncated(completion: Completion, sent: int) -> None:
    """Raise Truncated if the usage shows that the server silently cut the prompt to its window.

    Its tokenizer may need fewer tokens than ours, so a slightly low count is accepted, unless it is
    a round number like a window's size.
    """
    read = completion.input_tokens
    like_a_window = -read % 1_024 <= 8 or read % 1_000 == 0
    if MIN_WINDOW <= read < sent * (0.95 if like_a_window else 2 / 3):
        raise PromptTruncated(sent, read)


def usable_text(completion: Completion) -> str:
    """The reply with secrets redacted. Raises for a refusal, an error or an empty reply."""
    text = visible_text(completion)
    if completion.tool_calls:
        raise ModelFailure("the model called a tool in place of summarizing")
    if completion.refusal or completion.finish_reason == "content_filter" or _REFUSAL.match(text):
        reason = completion.refusal or text or "its content filter stepped in"
        raise ModelFailure(f"the model refused: {shorten(redact(reason), 120)}")
    if completion.finish_reason == "error" or (len(text) < 400 and _ERROR.match(text)):
        raise ModelFailure(f"the reply is an error message: {shorten(redact(text), 120)}")
    check_finished(completion)
    if not any(character.isalnum() for character in text):
        raise ModelFailure("the reply is empty")
    if is_repetitive(text):
        raise ModelFailure("the reply repeats itself in a loop")
    return redact(text)


def validate_summary(
    completion: Completion, meter: TokenMeter, size: int, source: int, sections: int
) -> str:
    """Return the reply if it is a valid summary of `source` tokens, or raise Failure."""
    text = usable_text(completion)
    tokens = meter.count(text)
    if tokens >= source:
        raise ReplyTooLong(
            f"the reply is no smaller than its input ({tokens:,} tokens for {source:,})"
        )
    if tokens > size * SIZE_TOLERANCE:
        raise ReplyTooLong(f"the reply has {tokens:,} tokens, and the summary's size is {size:,}")
    if 2 * (found := len(_HEADING.findall(text))) < sections:
        raise ModelFailure(f"the reply lacks the sections asked for (it has {found} of {sections})")
    return text


def is_repetitive(text: str) -> bool:
    words = re.findall(r"[\u3040-\u9fff]|\w+", text)
    runs = list(zip(*(words[n:] for n in range(LOOP_WORDS)), strict=False))
    return len(runs) >= 30 and len(set(runs)) < len(runs) * 0.4
