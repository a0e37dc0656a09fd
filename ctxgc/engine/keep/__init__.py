"""What a collection keeps by rule: the tiers, and the note on what has left."""
