"""Users, sign-ins and API tokens."""
