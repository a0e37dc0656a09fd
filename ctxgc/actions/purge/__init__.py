"""Purging: the one kind of write that destroys."""
