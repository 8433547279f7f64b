"""The value of a target policy from the log of another, the logging policy."""
