"""Purging: removing sessions, parts or a string for good, and keeping them out."""
