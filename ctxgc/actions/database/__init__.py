"""The database as a whole: migrating, restoring and repairing it."""
