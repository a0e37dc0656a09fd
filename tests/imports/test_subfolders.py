import json
import shutil

import pytest

from ctxgc.formats.sources import list_input_files, unpack_file
from ctxgc.imports.files import Importer, import_sources
from ctxgc.imports.uploads import import_next_upload, queue_upload
from ctxgc.models import Session
from ctxgc.sessions.setup import Setup
from tests.build import OPERATOR, assistant, user


@pytest.mark.parametrize("way", ["folder", "zip", "upload"])
def test_files_of_one_name_are_titled_by_their_subfolders(owner, data_folder, tmp_path, way):
    given = tmp_path / "runs"
    for name in ("a", "b/c"):
        (given / name).mkdir(parents=True)
        text = json.dumps({"messages": [user("Fix it."), assistant(f"Done in {name}.")]})
        (given / name / "trajectory.json").write_text(text)
        if way == "upload":
            queue_upload(owner, f"runs/{name}/trajectory.json", [text.encode()], Setup())
            import_next_upload()
    if way == "zip":
        given = tmp_path / shutil.make_archive(given, "zip", tmp_path, "runs")
    if way != "upload":
        sources = (each for found in list_input_files(given) for each in unpack_file(*found))
        list(import_sources(sources, Importer(owner, OPERATOR)))
    assert sorted(s.title for s in Session.objects.all()) == ["a/trajectory", "b/c/trajectory"]
