"""A session's history as the console shows it."""
