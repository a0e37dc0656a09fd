"""The searches that are timed, by name."""

from benchmarks.scale.conversations import WORDS, own_word

QUERIES = {
    "an id": {"q": f"{own_word(7)}-12"},
    "a path": {"q": f"src/{own_word(7)}/"},
    "two characters": {"q": "zq"},
    "a rare word": {"q": WORDS[5_000]},
    "a common word": {"q": "error"},
    "three common words": {"q": "test file error"},
    "a question of nine words": {"q": "why does the invoice worker timeout after each deploy"},
    "a filter that many pass": {"q": "test error", "kind": "tool_result"},
    "a filter that many pass, but few matches": {"q": "test error", "tool": "edit_file"},
    "a filter that many pass, but no match": {"q": "see", "kind": "tool_call"},
    "a fate that many have": {"q": "test error", "fate": "collected"},
    "a filter that few pass": {"q": "test error", "role": "system"},
    "a filter that none pass": {"q": "test error", "tool": "no_such_tool"},
    "in summaries": {"q": "test error", "in": "summaries"},
}
