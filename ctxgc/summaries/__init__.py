"""Summaries: when they are queued, how they are written, and their versions."""
