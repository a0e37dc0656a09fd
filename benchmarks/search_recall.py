"""Evidence recall of search on LoCoMo: `python benchmarks/search_recall.py FOLDER [URL]`.

The folder has one JSON file for each conversation. docs/benchmarks.md gives the method.
With the URL of an empty PostgreSQL database, it runs there and not on SQLite, and leaves it filled.
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path
from statistics import mean

import django

UNANSWERABLE = 5  # the category of questions that have no true answer


def turns_of(sample):
    sittings = (v for k, v in sample["conversation"].items() if re.fullmatch(r"session_\d+", k))
    return [turn for sitting in sittings for turn in sitting]


def store(sample, names_in_text):
    from ctxgc.accounts.users import get_or_create_admin
    from ctxgc.engine.values import Dialect
    from ctxgc.formats.messages import read_messages
    from ctxgc.sessions.append import append
    from ctxgc.sessions.setup import Setup, create_session

    messages = []
    for turn in turns_of(sample):
        name, text = turn["speaker"], turn["text"]
        said = {"content": f"{name}: {text}"} if names_in_text else {"name": name, "content": text}
        first = name == sample["conversation"]["speaker_a"]
        messages.append({"role": "user" if first else "assistant", **said})
    session = create_session(get_or_create_admin(), Setup())
    append(session.id, read_messages(messages, Dialect.OPENAI))
    session.refresh_from_db()
    return session


def recalls(sample, session, within):
    """For each question, the share of its evidence in the top 4 and in the top 10."""
    from ctxgc.search import search

    numbers = {turn["dia_id"]: number for number, turn in enumerate(turns_of(sample), 1)}
    for question in sample["qa"]:
        evidence = {(session.id, numbers[id]) for id in question["evidence"] if id in numbers}
        if evidence and question["category"] != UNANSWERABLE:
            hits = search(question["question"], within).as_json()["results"]
            found = [(hit["session"], hit["message_id"]) for hit in hits]
            yield [len(evidence.intersection(found[:k])) / len(evidence) for k in (4, 10)]


def main(folder):
    from django.db import connection

    from ctxgc.models import Session
    from ctxgc.ops.migrate import migrate_all

    if connection.introspection.table_names():
        sys.exit("the database must be empty")
    migrate_all()
    samples = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    for names_in_text in (False, True):
        sessions = {name: store(sample, names_in_text) for name, sample in samples.items()}
        together = Session.objects.filter(id__in=[session.id for session in sessions.values()])
        for scope in ("its session", "all sessions"):
            rows = [
                row
                for name, session in sessions.items()
                for row in recalls(
                    samples[name], session, session if scope == "its session" else together
                )
            ]
            top_4, top_10 = map(mean, zip(*rows, strict=True))
            print(
                f"speaker in {'the text' if names_in_text else '`name`'}, searching {scope}:"
                f" {len(rows)} questions, top 4 {top_4:.3f}, top 10 {top_10:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3) or not any(Path(sys.argv[1]).glob("*.json")):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as home:
        os.environ["CTXGC_DATABASE_URL"] = "".join(sys.argv[2:])
        os.environ.update(CTXGC_HOME=home, DJANGO_SETTINGS_MODULE="ctxgc.server.settings")
        django.setup()
        main(Path(sys.argv[1]))
