"""What a request has to pass before any route sees it: host, rate and size."""
