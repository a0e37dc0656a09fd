"""The console: views parse, authorize, and call queries and actions."""
