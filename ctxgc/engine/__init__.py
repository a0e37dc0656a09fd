"""The collector. Pure values in, a plan or a payload out: no Django and no I/O."""
