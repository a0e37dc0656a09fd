"""`ctxgc`, killed with SIGKILL just before or just after the commit that stores a given text.

A kill from outside would seldom meet either moment, and they are the worst two.
"""

import os
import signal
import sys
from pathlib import Path


def doomed(moment, text):
    """A `program` for a process that a test starts."""
    return [sys.executable, __file__, moment, text]


def _main(moment, text):
    from django.db.backends.base.base import BaseDatabaseWrapper

    from ctxgc.management.cli import main

    commit = BaseDatabaseWrapper.commit

    def fatal_commit(connection):
        from ctxgc.models import Part

        fatal = Part.objects.filter(text=text).exists()
        if not fatal or moment == "after":
            commit(connection)
        if fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    BaseDatabaseWrapper.commit = fatal_commit
    main()


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parents[2])  # as it is for manage.py
    _main(sys.argv.pop(1), sys.argv.pop(1))
