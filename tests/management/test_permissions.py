"""A data folder that other users of the machine can look into."""

import pytest

from ctxgc.summaries.working_dir import write_files
from tests.build import user
from tests.installation import Installation


def open_files(folder):
    return {path.name for path in folder.iterdir() if path.stat().st_mode & 0o077}


def test_the_database_and_its_side_files_are_private_in_a_folder_that_is_not(tmp_path):
    with Installation(tmp_path / "installation") as installation:
        installation.home.chmod(0o755)
        installation.serve()
        assert (installation.home / "ctxgc.sqlite3-wal").exists()
        assert open_files(installation.home) <= {"address", "migrate.lock"}
        installation.kill()


@pytest.mark.sqlite
@pytest.mark.parametrize(("before", "after"), [(0o644, 0o600), (0o660, 0o660)])
def test_a_database_that_is_open_to_all_is_made_private(install, before, after):
    installation = install()
    (database := installation.home / "ctxgc.sqlite3").chmod(before)
    installation.run("sessions")
    assert database.stat().st_mode & 0o777 == after


def test_the_doctor_names_what_is_still_open_to_all(ctxgc, settings, tmp_path):
    settings.DATA_FOLDER = tmp_path
    (database := tmp_path / "ctxgc.sqlite3").touch()
    database.chmod(0o644)
    tmp_path.chmod(0o777)
    done = ctxgc("doctor", "--quick")
    assert done.status == 1
    assert f"has access to {database}" in done.out
    assert f"can put files in {tmp_path}" in done.out


@pytest.mark.parametrize("was_open", [False, True])
def test_a_sessions_markdown_files_are_not_open_to_all(new_session, settings, tmp_path, was_open):
    settings.WORKING_DIR, id = tmp_path, new_session(user("Hi.")).id
    if was_open:
        (tmp_path / id).mkdir()
        (tmp_path / id).chmod(0o755)
    write_files(id)
    assert (tmp_path / id).stat().st_mode & 0o707 == 0o700
