"""Database reads for the policy lab."""
