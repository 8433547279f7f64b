"""Values and intervals from logs of transitions."""
