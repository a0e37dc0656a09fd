"""`ctxgc` and `manage.py`."""

import atexit
import gc
import os
import sys
from importlib.metadata import version
from pathlib import Path

import django
from django.core.exceptions import ImproperlyConfigured
from django.core.management import (
    execute_from_command_line,
    find_commands,
    get_commands,
    load_command_class,
)
from django.db import DatabaseError

from ctxgc.errors import Refused
from ctxgc.outages import outage_cause

# As it was before ctxgc set variables for itself, which an agent that it starts must not get.
INHERITED_ENVIRONMENT = dict(os.environ)


def main() -> None:
    # Start-up makes many objects and little garbage, so cycle collection, then and at exit, only
    # slows every command down.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    os.environ["DJANGO_SETTINGS_MODULE"] = "ctxgc.server.settings"
    try:
        _run(sys.argv[1:])
        sys.stdout.flush()
    except (Refused, ImproperlyConfigured) as error:
        sys.exit(f"ctxgc: {error}")
    except DatabaseError as error:
        cause = outage_cause(error) or "database error"
        sys.exit(f"ctxgc: {cause}: {' '.join(str(error).split())}")
    except BrokenPipeError:  # the reader closed the pipe, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        if not (cause := outage_cause(error)):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # stdout may be full too
        sys.exit(f"ctxgc: {cause}: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _run(arguments: list[str]) -> None:
    if arguments == ["--version"]:
        print(version("ctxgc"))
        return
    django.setup()
    if arguments in ([], ["-h"], ["--help"], ["help"]):
        print(_help_text())
        return
    if arguments[0] == "help":
        arguments = [arguments[1], "--help"]
    name = arguments[0].replace("-", "_")
    if name not in get_commands():
        raise Refused(f"no command is named {arguments[0]!r}; `ctxgc --help` lists them")
    if name in ("changepassword", "createsuperuser"):
        from ctxgc.ops.migrate import prepare_database  # needs the apps to be loaded

        prepare_database()
    execute_from_command_line(["ctxgc", name, *arguments[1:]])


def _help_text() -> str:
    lines = ["usage: ctxgc COMMAND [options]", "", "commands:"]
    for name in sorted(find_commands(str(Path(__file__).parent))):
        lines.append(f"  {name.replace('_', '-'):<12}{load_command_class('ctxgc', name).help}")
    lines += ["", "Django's own commands, such as changepassword, work too."]
    return "\n".join(lines)
