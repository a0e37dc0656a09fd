"""Guessing a shell command's effect from its text. An unknown command counts as a change."""

import re
from enum import IntEnum
from functools import lru_cache


class Effect(IntEnum):
    """What a call may have changed. The higher it is, the longer the note remembers it."""

    NONE = 0
    HARMLESS = 1  # safe to repeat: a test run, a build, a scratch script
    UNKNOWN = 2
    FILES = 3
    OUTSIDE = 4  # a payment, a message, a deployment, a push


_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?(.*)\n.*+(?:\n.*+)*?(?:\n\s*\1\b|\Z)")
_QUOTED = re.compile(r"'[^']*'|\"(?:[^\"\\]|\\.)*\"", re.DOTALL)
_COMMENT = re.compile(r"(?:^|\s)#[^\n]*")
_SEPARATOR = re.compile(r"&&|\|\||\$\(|[;|\n`]|&(?!\d|>)")
_PREFIX = re.compile(
    r"^[\s({]*(?:(?:\w+=\S*|sudo|time|env|xargs(?: -\S+)*|timeout \S+|do|then|else|if|!"
    r"|(?:uv|poetry|pipenv) run|npx|(?:ba|z)?sh -l?c)\s+)*(?:\S*/(?=\w+(?:\s|$)))?"
)
_REDIRECT = re.compile(r"(?<![<-])>>?\s*(?!&|/dev/)([^\s;|&>]+)")
_READS = re.compile(
    r"(?:cd|pwd|ls|cat|nl|head|tail|less|wc|e?grep|rg|ag|fd|tree|stat|file|du|df|diff|cmp|sort|uniq"
    r"|cut|tr|awk|jq|echo|printf|which|type|test|true|false|sleep|date|ps|xxd|od|hexdump|basename"
    r"|dirname|realpath|export|source|for|done|fi|printenv|whoami|uname|view"
    r"|sed(?!.*\s(?:-\w*i|--in-place))|find(?!.*\s-(?:delete|exec (?!e?grep|cat|ls|wc|head)))"
    r"|git(?: -C \S+| --no-pager)* (?:status|log|diff|show|blame|grep|ls-\w+|rev-\w+|cat-file"
    r"|merge-base|reflog|describe|stash list"
    r"|(?:branch|remote|tag)(?: -[avr]+| --(?:list|show)\S*)*$)"
    r"|gh \w+ (?:view|list|status|diff|checks)|(?:pip3?|npm) (?:list|ls|show|freeze)"
    r"|go (?:doc|list)|kubectl (?:get|describe|logs)|docker (?:ps|logs|images|inspect)"
    r"|(?:curl|gh api)(?!.*\s(?:-X|-[dfFToO]|--(?:data|json|form|request|method|field|output)))"
    r")(?:\s|$)|[\W\d]*$"
)
_OUTSIDE = re.compile(
    r"(?:curl|wget|ssh|scp|rsync|psql|mysql|kubectl|helm|terraform|aws|gcloud|az|gh|twine|stripe"
    r"|mail|sendmail|alembic)\s|.*(?<![a-z])(?:push|deploy|publish|release|migrat(?:e|ions?)|send"
    r"|upload|refund|charge)(?![a-z])"
)
_EDITS = re.compile(
    r"(?:sed|perl|tee|mv|cp|rm|patch|apply_patch|touch"
    r"|git (?:commit|apply|checkout|switch|restore|reset|revert|stash|merge|rebase|mv|rm))(?:\s|$)"
)
_CHECKS = re.compile(
    r"(?:pytest|tox|jest|vitest|tsc|mypy|pyright|flake8|pylint|eslint|golangci-lint|ruff check"
    r"|mkdir|chmod|git (?:add|fetch)|python[\d.]* -m (?:pytest|unittest|py_compile)"
    r"|(?:go|cargo|make|mise|just|mvn|gradle|npm|pnpm|yarn|bun)(?: run)? "
    r"(?:test|build|check|lint|vet|clippy)\S*)(?:\s|$)"
)
_INTERPRETER = re.compile(r"(?:python[\d.]*|node|ruby|bash|sh)(?:\s|$)")
_SCRATCH = re.compile(r"(?:^|[\s/])(?:tmp/|(?:run)?tests?[_./]|repro|debug|scratch|check_|verify)")
_WRITES = re.compile(r"\.write(?:_text|lines)?\(|writeFile|shutil\.|os\.(?:remove|rename|system)")
_SENDS = re.compile(r"\b(?:requests|httpx|axios)\.(?:post|put|patch|delete)|smtplib|\.commit\(")
_PATH = re.compile(r"[\w./~-]*[\w-]\.[A-Za-z]\w{0,4}(?![\w(/.])")


@lru_cache(maxsize=1_024)
def analyze_command(command: str) -> tuple[Effect, frozenset[str]]:
    """The command's effect, and the files that it changes or, if it changes nothing, reads."""
    outline = _HEREDOC.sub(r"\2", command)
    bare = _COMMENT.sub("", _QUOTED.sub(_mask_quoted, outline))
    effect, read, changed = Effect.NONE, set[str](), set[str]()
    for piece in _SEPARATOR.split(bare.replace("\\\n", " ")):
        written = _REDIRECT.findall(piece)
        piece = _PREFIX.sub("", _REDIRECT.sub("", piece)).strip()
        own = _effect(piece, command)
        if own is Effect.FILES:
            written += _PATH.findall(command if _INTERPRETER.match(piece) else piece)
        if written and own <= Effect.FILES:
            scratch = all(map(_SCRATCH.search, written))
            own = Effect.HARMLESS if scratch and own is not Effect.UNKNOWN else Effect.FILES
        effect = max(effect, own)
        read.update(_PATH.findall(piece))
        changed.update(written)
    return effect, frozenset(changed if effect else read)


def command_outline(command: str) -> str:
    """The command on one line, without here-document bodies or a leading `cd`."""
    lines = _HEREDOC.sub(r"<<…\2", command).replace("\\\n", " ").splitlines()
    outline = " ".join("; ".join(line for line in lines if line.strip()[:1] not in "#").split())
    return re.sub(r"^cd \S+ && ", "", outline)


def _effect(piece: str, command: str) -> Effect:
    if _READS.match(piece):
        return Effect.NONE
    if _CHECKS.match(piece):
        return Effect.HARMLESS
    if _EDITS.match(piece):
        return Effect.FILES
    script = _INTERPRETER.match(piece)
    if script and (piece[script.end() :].strip() in ("", "-") or re.search(r" -[ce] ", piece)):
        if _SENDS.search(command):
            return Effect.OUTSIDE
        return Effect.FILES if _WRITES.search(command) else Effect.HARMLESS
    if script and _SCRATCH.search(piece):
        return Effect.HARMLESS
    return Effect.OUTSIDE if _OUTSIDE.match(piece) else Effect.UNKNOWN


def _mask_quoted(quoted: re.Match[str]) -> str:
    """Unquote a path. Replace other quoted text, so that it is not read as shell syntax."""
    return quoted[0][1:-1] if _PATH.fullmatch(quoted[0][1:-1]) else "TEXT"
