import pytest

from ctxgc.models import User
from tests.build import rounds, system, user


@pytest.fixture
def console(client, owner):
    client.force_login(owner)
    return client


@pytest.fixture
def viewer(client, db):
    client.force_login(User.objects.create_user("vic"))
    return client


@pytest.fixture
def small(new_session):
    """Message 2 is the task. Message 3 has text (part 3) and a call (4), which 4 answers (5)."""
    return new_session(system("Be brief."), user("Fix it."), *rounds(2, 20), title="Small")


@pytest.fixture
def collected(new_session):
    """Like `small`, and long enough for run 1 to have collected most of it."""
    history = (system("Be brief."), user("Fix it."), *rounds(40))
    return new_session(*history, title="Long", budget=3_000, keep_last_n_messages=2)


@pytest.fixture
def data_folder(settings, tmp_path):
    settings.DATA_FOLDER = tmp_path
