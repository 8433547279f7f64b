"""The jobs that users run, each of which returns a result."""
