"""`sweep`: a contest between ways to run a problem."""
