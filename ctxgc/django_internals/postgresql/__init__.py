"""The database backend that CTXGC_DATABASE_URL selects."""
