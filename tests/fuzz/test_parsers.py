"""No input makes a parser raise anything but a refusal."""

import gzip
import io
import json
import re
import zipfile
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import strategies as st

from ctxgc.engine.policy import Policy, read_policy
from ctxgc.engine.values import Dialect
from ctxgc.errors import BadInput
from ctxgc.formats import markdown, policy
from ctxgc.formats.conversations import read_conversations
from ctxgc.formats.dialects.registry import DIALECTS
from ctxgc.formats.jsonstream import JsonStream
from ctxgc.formats.messages import read_messages
from ctxgc.formats.registry import read_records, read_text
from ctxgc.formats.render import render_history
from ctxgc.formats.values import FileRecord, ParsedConversation
from ctxgc.proxy.relay import UNREADABLE
from ctxgc.search import terms
from ctxgc.web.transcript import markup
from tests.build import user
from tests.formats.readers.test_camel import history, section
from tests.fuzz import samples
from tests.fuzz.search import damaged, search, spliced
from tests.upstream import anthropic_says, openai_says, responses_says

HEADING = markdown.MarkdownHeader("id", "Title", "m", datetime(2026, 1, 2, tzinfo=UTC), 4, 100, 1)


def test_readers():
    def read(values):
        for found in read_records(FileRecord("", value) for value in values):
            for dialect in Dialect if isinstance(found, ParsedConversation) else ():
                render_history(found.messages, found.envelope, found.dialect, dialect)

    search(damaged(samples.LOGS), read, share=3)


@pytest.mark.parametrize("dialect", Dialect)
def test_messages(dialect):
    def read(raws):
        messages = read_messages(raws, dialect)
        markdown.render_history(HEADING, messages)
        for other in Dialect:
            render_history(messages, {}, dialect, other)

    items = dialect is Dialect.RESPONSES
    search(damaged([samples.ITEMS if items else samples.REQUESTS[dialect]["messages"]]), read)


def test_json_streams_read_the_same_however_they_are_cut():
    def read(drawn):
        text, size = drawn
        whole = list(JsonStream(iter([text])).records())
        pieces = (text[at : at + size] for at in range(0, len(text), size))
        assert repr(list(JsonStream(pieces).records())) == repr(whole)

    logs = samples.LOGS[::5]
    texts = [*map(json.dumps, logs), *("\n".join(map(json.dumps, log)) for log in logs)]
    search(st.tuples(spliced(texts), st.integers(1, 50)), read)


def test_files_and_archives(tmp_path):
    def read(content):
        (path := tmp_path / "file").write_bytes(content)
        read_conversations(path)

    text = json.dumps({"messages": [user("Café.")]}, ensure_ascii=False)
    files = [text.encode(), text.encode("utf-16"), gzip.compress(text.encode(), mtime=0)]
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo("a/b.json"), text, method)
        files.append(packed.getvalue())
    search(spliced(files), read)


def test_markdown_histories():
    ours = markdown.render_history(
        HEADING, read_messages(samples.OPENAI["messages"], Dialect.OPENAI)
    )
    texts = [
        ours,
        re.sub(r"<!--.*?-->", "", ours, flags=re.DOTALL),
        markdown.render_summary(HEADING, "Done."),
        history(2, section(1, "user", "Go."), section(2, "assistant", "Gone.")),
    ]
    search(spliced(texts), lambda text: list(read_text(text) or ()))


def test_a_policy_that_is_taken_can_be_written_and_read_back():
    def read(given):
        taken = read_policy(policy.parse(given).settings if isinstance(given, str) else given)
        written = policy.render("name", "", taken).encode()
        assert read_policy(policy.parse(written.decode()).settings) == taken

    search(spliced(samples.POLICIES) | damaged([Policy().model_dump()]), read)


@pytest.mark.parametrize("dialect", Dialect)
def test_replies(dialect):
    def read(reply):
        with suppress(*UNREADABLE, BadInput):
            if isinstance(reply, dict):
                found = DIALECTS[dialect].reply_reader().read_response(reply)
            else:
                reader = DIALECTS[dialect].reply_reader()
                events = (f"data: {json.dumps(event)}\n\n".encode() for event in reply)
                reader.feed(reply if isinstance(reply, bytes) else b"".join(events))
                found = reader.reply()
            read_messages([found.message] if found.message else [], dialect)

    says = {
        Dialect.OPENAI: openai_says(samples.OPENAI["messages"][2]),
        Dialect.ANTHROPIC: anthropic_says(samples.BLOCKS),
        Dialect.RESPONSES: responses_says(samples.REPLY_ITEMS),
    }[dialect]
    asked = {"model": "m", "messages": [user("Hi.")], "input": "Hi."}
    stream = b"".join(says(asked | {"stream": True})[1])
    events = [json.loads(data) for data in re.findall(rb"data: (\{.*\})", stream)]
    search(damaged([says(asked)[1], events]) | spliced([stream]), read, share=0.5)


def test_search_terms():
    def read(text):
        query = terms.parse_query(text)
        for term in (query.verbatim, *query.terms):
            list(term.find(text))

    search(spliced(samples.QUERIES) | st.text(), read, share=0.5)


def test_markdown_on_a_page_makes_only_harmless_tags():
    harmless = {
        *("div", "p", "br", "hr", "a", "em", "strong", "s", "code", "pre", "span", "blockquote"),
        *("ul", "ol", "li", "table", "thead", "tbody", "tr", "th", "td", "h3", "h4", "h5", "h6"),
    }

    def read(text):
        html = markup.markdown(text)
        assert set(re.findall(r"<(\w+)", html)) <= harmless
        assert not re.search(r'<a href="(?!https?:|mailto:|")', html, re.IGNORECASE)

    search(spliced(samples.PROSE), read)
