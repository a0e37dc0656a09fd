"""Purging: the only writes that permanently destroy history."""
