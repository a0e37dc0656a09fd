"""Fixtures for the database that the suite runs on, and for processes that use one like it."""

import shutil
import sqlite3
from contextlib import ExitStack, closing

import pytest
from django.conf import settings
from django.db import connection

from tests.installation import Installation
from tests.servers import PostgreSQL, Redis

ON_POSTGRESQL = settings.TEST_DATABASE == "postgresql"
# A test that uses one of these fixtures, itself or through another, gets the marker.
MARKED_BY_FIXTURE = {
    "browser": {"chromium"},
    "process": {"installation", "install", "empty", "redis", "postgresql"},
}


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses
def pytest_collection_modifyitems(config, items):
    """SQLite's run has every test but PostgreSQL's own, which has those that use a database."""
    for item in items:
        for marker, fixtures in MARKED_BY_FIXTURE.items():
            if fixtures.intersection(item.fixturenames):
                item.add_marker(marker)
        if item.path.parent.name == "faults":
            item.add_marker("fault")

    def belongs(item):
        if not ON_POSTGRESQL:
            return "postgresql" not in item.fixturenames
        if item.get_closest_marker("sqlite"):
            return False
        uses = {"db", "transactional_db", "django_db_setup", "live_server", "postgresql"}
        return item.get_closest_marker("django_db") or uses.intersection(item.fixturenames)

    config.hook.pytest_deselected(items=[item for item in items if not belongs(item)])
    items[:] = filter(belongs, items)


@pytest.fixture(scope="session")
def suite_server():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def django_db_modify_db_settings(request):
    """Each pytest process has a data folder or a server of its own, so no name needs a suffix."""
    if ON_POSTGRESQL:
        connection.settings_dict["PORT"] = request.getfixturevalue("suite_server").port


@pytest.fixture(scope="session")
def django_db_keepdb():
    """It goes with its folder or its server."""
    return True


@pytest.fixture(scope="session")
def django_db_setup(django_db_setup, django_db_blocker, request):
    """Also keeps the database as it is when newly migrated: a copy is far cheaper than that."""
    with django_db_blocker.unblock():
        if ON_POSTGRESQL:
            connection.close()
            connection.close_pool()
            copy = f"CREATE DATABASE migrated TEMPLATE {connection.settings_dict['NAME']}"
            request.getfixturevalue("suite_server").sql(copy)
        else:
            connection.ensure_connection()
            with closing(sqlite3.connect(settings.DATA_FOLDER / "migrated.sqlite3")) as copy:
                connection.connection.backup(copy)


@pytest.fixture
def postgresql(suite_server):
    """The suite's server, which a test may stop. Such a test runs only on PostgreSQL."""
    yield suite_server
    if suite_server.process.poll() is not None:
        suite_server.start()
    connection.close()  # it may be from before a restart


@pytest.fixture
def redis():
    with Redis() as server:
        yield server


@pytest.fixture
def install(django_db_setup, tmp_path_factory, request):
    """Makes an installation with these settings, and a migrated database of the suite's kind."""
    with ExitStack() as stack:

        def make(**chosen):
            installation = Installation(tmp_path_factory.mktemp("installation"), **chosen)
            if ON_POSTGRESQL:
                url = request.getfixturevalue("suite_server").new_database("TEMPLATE migrated")
                installation.settings["CTXGC_DATABASE_URL"] = url
            else:
                migrated = settings.DATA_FOLDER / "migrated.sqlite3"
                shutil.copy(migrated, installation.home / "ctxgc.sqlite3")
            return stack.enter_context(installation)

        yield make


@pytest.fixture
def empty(request, tmp_path):
    """An installation that has never been migrated."""
    if not ON_POSTGRESQL:
        return Installation(tmp_path / "empty")
    url = request.getfixturevalue("suite_server").new_database()
    return Installation(tmp_path / "empty", CTXGC_DATABASE_URL=url)


@pytest.fixture
def installation(transactional_db, tmp_path, request):
    """On the test's own database, so that models and actions can set it up and look into it."""
    with Installation(tmp_path / "installation") as installation:
        name = connection.settings_dict["NAME"]
        if ON_POSTGRESQL:
            url = request.getfixturevalue("suite_server").url(name)
            installation.settings["CTXGC_DATABASE_URL"] = url
        else:
            (installation.home / "ctxgc.sqlite3").symlink_to(name)
        yield installation
