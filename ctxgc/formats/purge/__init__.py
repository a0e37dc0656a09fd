"""Taking a string or a part out of text and out of messages."""
