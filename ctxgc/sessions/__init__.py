"""The one write path (append, state, collect, undo), and reading the heap and the payload."""
