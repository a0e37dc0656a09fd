import json

import pytest

from ctxgc.engine.keep.outcomes import outcome_of
from ctxgc.engine.keep.shell import Effect, analyze_command
from tests.build import filler


@pytest.mark.parametrize(
    ("command", "effect", "files"),
    [
        ("cd app && grep -rn 'push > x' . | head -5 2>/dev/null", Effect.NONE, []),
        ("sed -n '1,20p' src/a.py", Effect.NONE, ["src/a.py"]),
        ("git log --oneline; curl -s localhost:8000/health", Effect.NONE, []),
        ("CI=1 npm run test 2>&1 | tail", Effect.HARMLESS, []),
        (
            "cat > /tmp/try.py <<'EOF'\nrm -rf x\nEOF\npython /tmp/try.py",
            Effect.HARMLESS,
            ["/tmp/try.py"],
        ),
        ("./tidy.sh", Effect.UNKNOWN, []),
        ("sed -i 's/a/b/' src/a.py", Effect.FILES, ["src/a.py"]),
        ("echo x >> notes.md", Effect.FILES, ["notes.md"]),
        ("find . -name '*.pyc' -delete", Effect.UNKNOWN, []),
        ("python - <<EOF\nopen('src/a.py', 'w').write('')\nEOF", Effect.FILES, ["src/a.py"]),
        ("git add -A && git commit -m 'ls' && git push", Effect.OUTSIDE, []),
        ("curl -X POST localhost:8000/refunds", Effect.OUTSIDE, []),
        ("python manage.py migrate", Effect.OUTSIDE, []),
    ],
)
def test_a_command_is_known_by_its_words(command, effect, files):
    assert analyze_command(command) == (effect, frozenset(files))


def test_an_outcome_is_the_exit_status_and_the_last_error_and_line():
    output = f"All good so far\n{filler(200)}\nKeyError: 'rate'\n  in tax.py\nGave up.\nExit code 2"
    assert outcome_of(output) == (True, "exit 2", "KeyError: 'rate' … Gave up.")


def test_the_outcome_of_a_record_is_its_status_and_what_is_new():
    record = {"user": "ada", "booking_id": "QX81", "legs": [filler(100)], "status": "cancelled"}
    assert (
        outcome_of(json.dumps(record), '{"user": "ada"}').text
        == "status: cancelled, booking_id: QX81"
    )
