"""Distances, floors, rates and intervals."""
