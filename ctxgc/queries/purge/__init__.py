"""What a purge would reach, and what it keeps out afterwards."""
