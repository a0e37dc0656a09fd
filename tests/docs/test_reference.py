"""The manual's tables against the code: neither has what the other lacks."""

import argparse
import json
import re

from django.core.management import find_commands, load_command_class
from django.urls import resolve

from ctxgc.api.urls import api
from ctxgc.engine.policy import Policy
from ctxgc.ops.doctor.setup import known_variables
from tests.docs.manual import PAGES, page, rows, sections, spans
from tests.processes import ROOT


def words_of(parser):
    """The options, verbs and choices that `--help` shows."""
    for action in parser._actions:
        if action.help != argparse.SUPPRESS:
            yield from action.option_strings
            yield from action.choices or ()
            if isinstance(action.choices, dict):
                for verb in action.choices.values():
                    yield from words_of(verb)


def test_the_reference_has_each_command_with_just_the_options_of_its_help():
    listed = {}
    for usage, _ in rows(sections(page("reference.md"))["commands"]):
        for span in spans([usage]):
            if span.startswith("ctxgc "):
                words = listed.setdefault(span.split()[1], set())
            words.update(re.findall(r"[\w-]+", span))
    commands = find_commands(str(ROOT / "ctxgc" / "management"))
    assert set(listed) == {name.replace("_", "-") for name in commands}
    for name in set(commands) - {"migrate"}:  # whose options are Django's
        parser = load_command_class("ctxgc", name).create_parser("ctxgc", name)
        offered = set(words_of(parser)) - {"-h", "--help", "--skip-checks"}
        words = listed[name.replace("_", "-")]
        assert offered - words == set(), name
        assert {word for word in words if word.startswith("--")} - {"--"} <= offered, name


def test_the_reference_has_just_the_variables_that_are_read():
    table = rows(sections(page("reference.md"))["environment"])
    listed = set(spans(names for names, _ in table))
    assert listed == known_variables()
    sources = [*PAGES, *(ROOT / "ctxgc").rglob("*.py"), ROOT / "compose.yaml", ROOT / "Dockerfile"]
    named = {name for path in sources for name in re.findall(r"CTXGC_\w*[A-Z]\b", path.read_text())}
    assert named <= listed


def test_each_setting_of_a_policy_is_listed_with_its_default():
    listed = {
        name: row[1].content.strip("`")
        for row in rows(page("policies.md"))
        for name in spans(row[:1])
        if len(row) == 3 and name in Policy.model_fields
    }
    defaults = Policy().model_dump()
    assert listed.keys() == defaults.keys()
    for name, text in listed.items():
        value = defaults[name]
        if text == "none":
            assert value in ("", {}, []), name
        elif text == "a list":
            assert isinstance(value, list), name
            assert value, name
        else:
            assert value == (text if isinstance(value, str) else json.loads(text)), name


def test_the_api_page_has_just_the_routes_of_the_schema():
    listed = set()
    for route, *_ in rows(page("api.md")):
        methods = []
        for method, _, path in (span.partition(" ") for span in spans([route])):
            methods.append(method)
            if path:
                listed |= {(each, re.sub(r"\b(ID|N)\b", "*", path)) for each in methods}
                methods = []
    offered = {
        (method.upper(), re.sub(r"^/sessions/\*(?=/)", "", re.sub(r"{\w+}", "*", path)))
        for path, methods in api.get_openapi_schema(path_prefix="")["paths"].items()
        for method in methods
    }
    assert listed == offered


def test_every_address_of_the_console_is_a_page():
    table = rows(sections(page("console.md"))["pages"])
    addresses = [span for span in spans(row[0] for row in table) if span.startswith("/")]
    assert "/lab/" in addresses
    for address in addresses:
        assert resolve(re.sub(r"\bN\b", "1", address.partition("?")[0]))
