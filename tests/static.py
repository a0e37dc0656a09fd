"""The middleware for static files, made cheap for the many clients and servers of a test run."""

from asgiref.sync import iscoroutinefunction
from django.utils.decorators import sync_and_async_middleware
from servestatic.middleware import ServeStaticMiddleware

_listed = {}


class ListedOnce(ServeStaticMiddleware):
    def add_files_from_finders(self):
        if not _listed:
            super().add_files_from_finders()
            _listed.update(self.files)
        self.files.update(_listed)


@sync_and_async_middleware
def static_files(get_response):
    """Django's test client goes without, as pages do in a server: it would need an event loop."""
    return ListedOnce(get_response) if iscoroutinefunction(get_response) else get_response
