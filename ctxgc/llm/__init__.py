"""What ctxgc knows about models, and how it calls them."""
