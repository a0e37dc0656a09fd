"""Summaries and compression turns: their jobs, their calls to a model, and versions."""
