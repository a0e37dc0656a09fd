"""Importing files, at the command line and as uploads."""
