"""Transcript and payload formats: detect, parse and render. No Django."""
