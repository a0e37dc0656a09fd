"""Users, tokens, signing in, and who may do what."""
