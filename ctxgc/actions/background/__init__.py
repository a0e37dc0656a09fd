"""Shared by all background work: leases, retries, schedules and spooled files."""
