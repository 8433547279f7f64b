"""Simulation, in shards of replicates."""
