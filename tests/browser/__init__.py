"""A package, so that its tests can share a browser which is gone before any others run."""
