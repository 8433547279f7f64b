"""Finite Markov chains: from environments, policies, files and logs."""
