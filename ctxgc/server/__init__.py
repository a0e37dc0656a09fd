"""The web process: settings, routing, and the limits on every request."""
