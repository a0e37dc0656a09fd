import os
import subprocess
import sys

# Makes the connection's description, and does not open it.
SHOW = """
from ctxgc.jobs.app import app
broker = app.connection_for_write()
print(broker.port, broker.ssl["ssl_cert_reqs"].name, app.conf.result_backend)
"""


def test_the_broker_is_our_own_settings_and_its_certificate_is_checked(tmp_path):
    theirs = dict.fromkeys(("CELERY_BROKER_URL", "CELERY_RESULT_BACKEND"), "redis://127.0.0.1:2")
    ours = {
        "DJANGO_SETTINGS_MODULE": "ctxgc.server.settings",
        "CTXGC_HOME": str(tmp_path),
        "CTXGC_REDIS_URL": "rediss://127.0.0.1:1",
    }
    shown = subprocess.check_output([sys.executable, "-c", SHOW], env=os.environ | theirs | ours)
    assert shown.split() == [b"1", b"CERT_REQUIRED", b"None"]
