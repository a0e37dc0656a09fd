"""A drop-in proxy for OpenAI chat completions and Anthropic messages."""
