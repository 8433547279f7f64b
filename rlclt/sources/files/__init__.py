"""Chains, policies and features in files."""
