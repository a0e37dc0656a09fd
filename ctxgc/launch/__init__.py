"""`ctxgc run`: starting an agent so that its requests go through the proxy."""
