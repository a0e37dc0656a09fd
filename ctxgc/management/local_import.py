"""What `ctxgc import --local` says before the import and after it."""

import sys
from collections.abc import Sequence
from datetime import date

from django.urls import reverse

from ctxgc.engine.plain_text import pluralize
from ctxgc.errors import Refused
from ctxgc.imports.local import AgentLogs, find_local_logs
from ctxgc.lab.sample import queue_sample_experiment
from ctxgc.launch.servers import running_servers
from ctxgc.management.report import printable
from ctxgc.models import User
from ctxgc.models.schema import database_name
from ctxgc.server.address import console_url
from ctxgc.sessions.setup import Setup


def list_and_confirm(project: str, *, yes: bool) -> list[AgentLogs]:
    """Raises Refused unless there are logs, and the user wants them."""
    found = find_local_logs()
    for each in found:
        _tell(f"{each.agent:<12} {_describe(each):<32} {each.place}")
    count = sum(len(each.logs) for each in found)
    if not count:
        raise Refused("found no logs to import; if they are elsewhere, use `ctxgc import PATH`")
    if yes:
        return found
    if not (sys.stdin and sys.stdin.isatty()):
        raise Refused("there is no terminal to confirm on; add --yes to import these logs")
    _tell(f"They would be copied to {database_name()}, for the members of project {project}.")
    print(f"Import {pluralize(count, 'log')}? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Refused("nothing was imported")
    return found


def point_to_lab(owner: User, ids: Sequence[str], setup: Setup, *, changed: bool) -> None:
    try:
        experiment = queue_sample_experiment(owner, ids, setup, reuse=not changed)
    except Refused as refusal:
        _tell(f"The lab did not start: {refusal}.")
        return
    page = reverse("experiment", args=[experiment.id])
    some = f"{len(experiment.sessions):,} of {pluralize(len(ids), 'session')}"
    invitation = f"To see what ctxgc would have saved and lost in {some}"
    if not (server := next(iter(running_servers()), None)):
        _tell(f"{invitation}, run this and open its link:\n  ctxgc serve --page {page}")
    else:
        _tell(f"{invitation}, open:\n  {console_url(server.url, page)}")


def _describe(found: AgentLogs) -> str:
    if not found.logs:
        return found.fault or "none"
    newest = date.fromtimestamp(max(log.changed for log in found.logs))
    return f"{pluralize(len(found.logs), 'log')}, the last on {newest}"


def _tell(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)
