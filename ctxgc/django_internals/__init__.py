"""Code that overrides or calls Django's private parts. Check it when Django is upgraded."""
