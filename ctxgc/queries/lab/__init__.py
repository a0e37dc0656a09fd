"""Reads for the policy lab."""
