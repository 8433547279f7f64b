"""Policies: specs, tables, functions and agents."""
