"""Studies of a target policy: from a log, over many logs, and before any is collected."""
