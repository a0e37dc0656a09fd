from tests.fuzz.search import SECONDS
from tests.security.conftest import world  # noqa: F401

# These take minutes, so only `make fuzz` runs them.
collect_ignore = [] if SECONDS else ["test_requests.py", "test_schema.py", "test_storage.py"]
