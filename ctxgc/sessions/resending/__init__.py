"""Histories that arrive whole each time, through the proxy or in a file that has grown."""
