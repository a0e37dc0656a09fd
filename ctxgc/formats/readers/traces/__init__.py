"""Traces, in which each model call repeats the history that came before it."""
