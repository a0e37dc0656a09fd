"""The default database backend."""
