import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

from django.core.management.base import CommandParser

from ctxgc.engine.heap import Heap
from ctxgc.engine.limits import limits_for
from ctxgc.engine.policy import DEFAULT_POLICY, Policy, read_policy
from ctxgc.engine.replay import Turn, replay
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput, Refused
from ctxgc.formats.conversations import read_conversations
from ctxgc.formats.jsontext import dumps
from ctxgc.formats.render import count_tools, render_payload
from ctxgc.formats.values import Conversation
from ctxgc.llm.catalogue import find_model
from ctxgc.management import base
from ctxgc.management.report import printable
from ctxgc.queries.lookups import get_policy


class Command(base.Command):
    help = "Run recorded conversations through a policy, storing nothing"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
        parser.add_argument(
            "--policy", default=DEFAULT_POLICY, metavar="NAME", help="default: %(default)s"
        )
        base.add_budget(parser, "default: the model's window, less room for the reply")
        parser.add_argument(
            "--payloads",
            metavar="PATH|-",
            help="write the payload for each assistant message, one JSON line each",
        )

    def handle(
        self, *, files: list[Path], budget: int | None, payloads: str | None, **options: Any
    ) -> None:
        policy = read_policy(get_policy(options["policy"]).settings)
        conversations = [(file, conversation) for file in files for conversation in _read(file)]
        report = self.tell if payloads == "-" else self.stdout.write
        with _output(payloads, files) as output:
            for file, conversation in conversations:
                turns = runs = peak = 0
                for turn in _turns(conversation, policy, budget):
                    turns, runs = turns + 1, runs + len(turn.runs)
                    peak = max(peak, turn.payload.tokens)
                    if output:
                        body = render_payload(turn.payload, conversation.tools, Dialect.OPENAI)
                        output.write(dumps({"messages": body["messages"]}) + "\n")
                report(
                    f"{printable(file.name)}: {turns:,} turns, {runs:,} runs,"
                    f" largest payload {peak:,} tokens"
                )


def _read(file: Path) -> list[Conversation]:
    try:
        return read_conversations(file)
    except BadInput as error:
        raise error.within(printable(str(file))) from None


def _turns(conversation: Conversation, policy: Policy, budget: int | None) -> Iterator[Turn]:
    model = replace(find_model(conversation.model), reply_tokens=conversation.reply_tokens)
    tools = count_tools(conversation.tools, model.meter)
    heap = Heap(policy, limits_for(model, policy, budget), model, tool_tokens=tools)
    return replay(heap, (received.message for received in conversation.messages))


def _output(path: str | None, inputs: list[Path]) -> AbstractContextManager[TextIO | None]:
    if path is None or path == "-":
        return nullcontext(sys.stdout if path else None)
    try:
        if Path(path).exists() and any(Path(path).samefile(file) for file in inputs):
            raise Refused(f"--payloads would overwrite the recording {path}")
        return Path(path).open("w", encoding="utf-8", newline="\n")
    except OSError as error:
        raise Refused(f"can't write {path}: {error.strerror}") from None
