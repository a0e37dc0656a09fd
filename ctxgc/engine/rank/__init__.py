"""Ranking, which fills the room that the rules leave."""
