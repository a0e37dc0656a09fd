"""Pages, search and turns against a real server, at 100,000 and at 1,000,000 parts."""
