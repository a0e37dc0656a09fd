"""The policy lab's experiments."""
