"""How much data there is, and what its sessions are called."""

SMALL, LARGE = 100_000, 1_000_000  # parts, at least
LARGE_SESSIONS = 5_000
LONG, LONG_MESSAGES = "slong", 50_000
ORIGINALS = 20


def session_id(original: int, copy: int) -> str:
    return f"s{original:02}c{copy:08}"
