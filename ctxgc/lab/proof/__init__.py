"""Asking a model whether it takes the same next step from a payload as from the full history."""
