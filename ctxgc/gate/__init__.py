"""Request limits, checked before any route runs: host, rate and size."""
