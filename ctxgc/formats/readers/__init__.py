"""One reader for each format that histories are imported from."""
