"""Chains from Gymnasium environments: exact from their tables, or sampled."""
