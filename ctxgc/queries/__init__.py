"""Database reads. Nothing in this package writes."""
