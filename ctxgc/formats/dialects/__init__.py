"""The wire protocols: a module for each, behind `interface.py`, and what they share."""
