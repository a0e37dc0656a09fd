"""A web dashboard and garbage collector for LLM conversation history.

Every module here is internal: the supported interface is the one that docs/reference.md lists.
"""
