"""Every write. Each action owns its transaction and its entry in the log."""
