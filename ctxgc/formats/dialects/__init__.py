"""One module for each provider's wire protocol, with their interface and shared code."""
