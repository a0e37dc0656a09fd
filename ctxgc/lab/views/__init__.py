"""The policy lab's pages."""
