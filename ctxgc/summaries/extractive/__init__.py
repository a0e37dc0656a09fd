"""The built-in summarizer. It quotes and never paraphrases, so it needs no model."""
