"""The real settings, on a throwaway data folder and with nothing taken from the environment.

`TEST_DATABASE=postgresql` moves the tests to a PostgreSQL that they start themselves.
"""

import atexit
import gc
import os
import shutil
import tempfile

gc.set_threshold(20_000)  # as `ctxgc` does

for name in [name for name in os.environ if name.startswith("CTXGC_")]:
    del os.environ[name]
os.environ["CTXGC_HOME"] = tempfile.mkdtemp(prefix="ctxgc-test-")
atexit.register(shutil.rmtree, os.environ["CTXGC_HOME"], ignore_errors=True)
# No test speaks TLS, and each HTTP client would read all the machine's certificates.
os.environ.pop("SSL_CERT_FILE", None)
os.environ["SSL_CERT_DIR"] = os.environ["CTXGC_HOME"]

TEST_DATABASE = os.environ.get("TEST_DATABASE") or "sqlite"
if TEST_DATABASE == "postgresql":
    os.environ["CTXGC_DATABASE_URL"] = (
        "postgresql://ctxgc@127.0.0.1:1/ctxgc"  # its port comes later
    )
elif TEST_DATABASE != "sqlite":
    raise SystemExit("TEST_DATABASE must be sqlite or postgresql")

from ctxgc.server.settings import *  # noqa: E402, F403
from ctxgc.server.settings import (  # noqa: E402
    DATA_FOLDER,
    DATABASES,
    MIDDLEWARE,
)

os.environ.pop("CTXGC_DATABASE_URL", None)  # processes that tests start are given their own
if TEST_DATABASE == "sqlite":
    # A file, as in use: an in-memory database has no WAL and can't be shared with other processes.
    DATABASES["default"]["TEST"] = {"NAME": str(DATA_FOLDER / "test.sqlite3")}
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
MIDDLEWARE[MIDDLEWARE.index("servestatic.middleware.ServeStaticMiddleware")] = (
    "tests.static.static_files"
)
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
