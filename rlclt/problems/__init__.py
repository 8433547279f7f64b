"""The linear recursion on a chain, and the plan for running it."""
