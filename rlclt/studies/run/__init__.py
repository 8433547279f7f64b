"""`run` and `compare`: simulated errors against their limit."""
