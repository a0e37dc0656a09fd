"""The policy lab: what a way of cutting history loses, and what it costs. No model judges."""
