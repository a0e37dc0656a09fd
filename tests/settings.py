"""The real settings, on a throwaway data folder and with nothing taken from the environment."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("CTXGC_")]:
    del os.environ[name]
os.environ["CTXGC_HOME"] = tempfile.mkdtemp(prefix="ctxgc-test-")
atexit.register(shutil.rmtree, os.environ["CTXGC_HOME"], ignore_errors=True)

from ctxgc.settings import *  # noqa: E402, F403
from ctxgc.settings import DATA_FOLDER, DATABASES  # noqa: E402

# A file, as in use: an in-memory database has no WAL and can't be shared with other processes.
DATABASES["default"]["TEST"] = {"NAME": str(DATA_FOLDER / "test.sqlite3")}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
