"""The product as separate processes, the way a user runs it."""

import json
import re
import stat
import sys
import tomllib
import zipfile
from importlib import metadata
from urllib.parse import urljoin

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

from tests.processes import ROOT, browser, eventually, run, started, status

OFFLINE = """
import socket, sys
def refuse(*args): raise SystemExit("tried to use the network")
socket.socket.connect = socket.getaddrinfo = refuse
from ctxgc.management.cli import main
main()
"""

WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
import ctxgc.server.asgi, ctxgc.server.urls, ctxgc.agent.mcp, ctxgc.jobs.worker
import ctxgc.django_internals.postgresql.base
import kombu.transport.redis, openai
"""


def needed(requirements, extras=(), seen=None):
    seen = set() if seen is None else seen
    for each in set(map(Requirement, requirements)) - seen:
        if not each.marker or any(each.marker.evaluate({"extra": e}) for e in ("", *extras)):
            seen.add(each)
            distribution = metadata.distribution(each.name)
            yield distribution.name
            yield from needed(distribution.requires or (), each.extras, seen)


@pytest.mark.process
def test_the_full_stack_needs_nothing_that_only_developers_install(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    ours = {"ctxgc", *needed(project["dependencies"])}
    others = [m for m, names in metadata.packages_distributions().items() if ours.isdisjoint(names)]
    assert "pytest" in others
    how = {
        "program": [sys.executable, "-c", WITHOUT],
        "DJANGO_SETTINGS_MODULE": "ctxgc.server.settings",
    }
    run(tmp_path / "data", *others, PYTHONPATH=str(ROOT), **how)


@pytest.mark.process
def test_the_wheel_serves_the_console_from_a_first_start(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    site, home = tmp_path / "site", tmp_path / "data"
    zipfile.ZipFile(wheel).extractall(site)
    (entry_points,) = site.glob("*.dist-info/entry_points.txt")
    module, function = re.search(r"ctxgc = (\S+):(\w+)", entry_points.read_text()).groups()
    script = f"import {module} as m; assert m.__file__.startswith({str(site)!r}); m.{function}()"
    installed = {"program": [sys.executable, "-c", script], "PYTHONPATH": str(site)}

    with started(home, "serve", "--port", 0, **installed) as server:
        link = server.stdout.readline().strip()
        eventually(lambda: status(urljoin(link, "/healthz")) == 200)
        page = browser().open(link)
        assert page.url == urljoin(link, "/")
        stylesheet = re.search(r'href="(/static/[^"]+\.css)', page.read().decode())[1]
        assert status(urljoin(link, stylesheet)) == 200
        assert status(link) >= 400
        assert browser().open(run(home, "login-link", **installed).strip()).url == page.url
    assert server.returncode == 0
    assert stat.S_IMODE((home / "secret").stat().st_mode) == 0o600


@pytest.mark.sqlite
def test_the_same_file_gives_the_same_payload_in_any_process_with_no_network(install):
    recording, payloads = ROOT / "ctxgc" / "demo" / "coding-agent.json", []
    for seed in ("1", "2"):
        home = install().home
        how = {"program": [sys.executable, "-c", OFFLINE], "PYTHONHASHSEED": seed}
        result = json.loads(run(home, "import", recording, "--budget", 9000, "--json", **how))
        payloads.append(run(home, "context", result["sessions"][0]["id"], **how))
    assert payloads[0] == payloads[1]
    assert "[Note from ctxgc" in payloads[0]
