import pytest

from ctxgc.engine.values import Dialect
from ctxgc.formats.messages import read_messages
from ctxgc.formats.titles import title_from
from tests.build import assistant, system, user

REMINDER = "<system-reminder>\nSign each commit.\n</system-reminder>"
CLEAR = "<command-name>/clear</command-name>\n<command-message>clear</command-message>"
AGENTS = "# AGENTS.md instructions for /app\n\n<INSTRUCTIONS>\nUse tabs.\n</INSTRUCTIONS>"


def parsed(*raws):
    return [received.message for received in read_messages(list(raws), Dialect.ANTHROPIC)]


@pytest.mark.parametrize(
    "texts",
    [
        [REMINDER, "Fix the\nbuild."],
        [f"{REMINDER}\nFix the build.\n{REMINDER}"],
        [AGENTS, "<environment_context><cwd>/app</cwd></environment_context>", "Fix the build."],
        ["<task>\nFix the build.\n</task>\n<environment_details>a.py</environment_details>"],
        ["<uploaded_files>\n/app\n</uploaded_files>\n\nFix the build."],
        ["<user_message>Fix the build.</user_message>"],
        ["# Context from my IDE setup:\n\na.py\n\n## My request for Codex:\nFix the build."],
        [CLEAR, "<local-command-stdout></local-command-stdout>", "Fix the build."],
        ["<bash-input>make</bash-input>", "<bash-stdout>No.</bash-stdout>", "Fix the build."],
    ],
)
def test_a_title_is_what_the_person_typed(texts):
    blocks = user([{"type": "text", "text": text} for text in texts])
    assert title_from(parsed(system("Help."), blocks)) == "Fix the build."
    assert title_from(parsed(*map(user, texts))) == "Fix the build."


def test_a_command_that_prompts_the_model_is_a_title():
    command = "<command-message>review</command-message>\n<command-name>/review</command-name>"
    assert title_from(parsed(user(command), user("You review code."))) == "/review"
    asked = user(f"{REMINDER}{command}\n<command-args>the parser</command-args>")
    assert title_from(parsed(asked)) == "/review the parser"


def test_the_persons_own_markup_stays_and_a_long_text_is_cut():
    assert title_from(parsed(user("<b>This</b> is not bold")), 12) == "<b>This</b>…"


def test_there_is_no_title_before_the_person_has_said_anything():
    output = user([{"type": "tool_result", "tool_use_id": "a", "content": "Output."}])
    assert title_from(parsed(user(REMINDER), assistant("Hello."), output)) == ""


def test_later_messages_are_not_read():
    messages = iter(parsed(user(REMINDER), user("First."), user("Second.")))
    assert (title_from(messages), title_from(messages)) == ("First.", "Second.")
