"""Errors, size limits, argument checks and the table reader."""
