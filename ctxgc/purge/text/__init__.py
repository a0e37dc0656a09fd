"""Remove a purged string or part from text and from messages."""
