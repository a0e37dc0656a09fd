"""Each test's client loads the middleware anew, which would list the static files every time."""

from servestatic.middleware import ServeStaticMiddleware

_listed = {}


class ListedOnce(ServeStaticMiddleware):
    def add_files_from_finders(self):
        if not _listed:
            super().add_files_from_finders()
            _listed.update(self.files)
        self.files.update(_listed)
