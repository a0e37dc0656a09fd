"""Reads for purging: what a purge would remove, and what is banned afterwards."""
