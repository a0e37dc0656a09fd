"""Who gets in: users, sign-ins and tokens."""
