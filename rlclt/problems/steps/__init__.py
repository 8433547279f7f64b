"""Step sizes: one class for each kind, and one resolver for chains, logs and streams."""
