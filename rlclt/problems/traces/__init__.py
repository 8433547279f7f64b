"""Recursions that carry something from one transition to the next, and their exact moments."""
