"""A session's title: the first words that the person wrote."""

import re
from collections.abc import Iterable

from ctxgc.engine.keep.authorship import COMPACTION, without_harness
from ctxgc.engine.plain_text import shorten
from ctxgc.engine.values import Kind, Message, Role

# Whole texts that a harness sends as the user. A command that Claude Code runs by itself, such as
# /clear, opens with <command-name>; one that prompts the model opens with <command-message>.
_NOT_ASKED = re.compile(
    r"<(?:command-name|bash-input|user_instructions|user_shell_command|user_action|skill)>"
    r"|# AGENTS\.md instructions|Caveat: The messages below|Base directory for this skill:"
    rf"|\[Request interrupted|This is the Gemini CLI\.|{COMPACTION}"
)
_UPLOADS = re.compile(r"\A<uploaded_files>.*?</uploaded_files>\s*", re.DOTALL)
_COMMAND_PART = re.compile(r"<command-(?:name|args)>(.*?)(?:</command-|\Z)", re.DOTALL)
_TASK = re.compile(r"<(?:task|user_input[^>]*)>(.*?)</(?:task|user_input)>", re.DOTALL)
_TYPED = re.compile(r"<(user_message|feedback|answer)>(.*?)</\1>", re.DOTALL)
_AFTER_IDE_CONTEXT = re.compile(r"# Context from my IDE.*?## My request[^\n]*:(.*)", re.DOTALL)


def title_from(messages: Iterable[Message], length: int = 80) -> str:
    """The person's first words, or "" if there are none yet. Later messages are not read."""
    parts = (part for message in messages if message.role is Role.USER for part in message.parts)
    texts = (typed_text(part.text) for part in parts if part.kind is Kind.TEXT)
    return shorten(next(filter(None, texts), ""), length)


def typed_text(block: str) -> str:
    """What the person typed, of one block of a user message. A purge finds titles by this."""
    text = _UPLOADS.sub("", without_harness(block))
    if text.startswith("<command-name>") and is_prompt_command(block):
        return " ".join(_COMMAND_PART.findall(text)).strip()
    if wrapped := _TASK.match(text) or _AFTER_IDE_CONTEXT.match(text):
        return wrapped[1].strip()
    if wrapped := _TYPED.match(text):
        return wrapped[2].strip()
    return "" if _NOT_ASKED.match(text) else text


def is_prompt_command(block: str) -> bool:
    """Whether it is a slash command that prompts the model, such as /review."""
    return 0 <= block.find("<command-message>") < block.find("<command-name>")
