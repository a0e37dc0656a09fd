"""The policy lab, which replays conversations and scores policies on them."""
