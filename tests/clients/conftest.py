import os

# `make test-clients` installs the clients, and names their folder.
collect_ignore_glob = [] if os.environ.get("CLIENTS") else ["*"]
