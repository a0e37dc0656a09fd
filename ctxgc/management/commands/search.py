from typing import Any

from django.core.management.base import CommandParser

from ctxgc.management import base
from ctxgc.management.report import printable
from ctxgc.search import DEFAULT_TOP_K, SearchHit, search
from ctxgc.sessions.lookups import get_session


class Command(base.Command):
    help = "Search all history, collected parts included, and the summaries"

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("words", nargs="+", metavar="WORDS")
        parser.add_argument("--session", metavar="ID", help="search only this session")
        parser.add_argument(
            "--top-k", type=int, default=DEFAULT_TOP_K, metavar="N", help="default: %(default)s"
        )
        parser.add_argument("--json", action="store_true", help="print the results as JSON")

    def handle(self, *, words: list[str], session: str | None, top_k: int, **options: Any) -> None:
        within = None if session is None else get_session(session)
        results = search(" ".join(words), within, top_k=top_k)
        if options["json"]:
            self.print_json(results.as_json())
            return
        for hit in results.hits:
            snippet = printable(str(hit.snippet))
            self.stdout.write(f"{hit.session_id}  {_describe_location(hit)}\n    {snippet}")
        if not results.hits:
            self.tell("Nothing matches.")


def _describe_location(hit: SearchHit) -> str:
    if not (part := hit.part):
        return f"summary, version {hit.summary}"
    place = f"message {part.message.number}, part {part.number}  {part.message.role}  {part.fate}"
    if part.fate == "live":
        return place
    return f"{place} by run {part.fate_run}: {part.reason.explain(part.fate).lower()}"
