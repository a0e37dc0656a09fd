"""A web dashboard and garbage collector for LLM conversation history.

Only `ctxgc.client` is public. Every other module is internal.
"""
