"""What can be computed without sampling."""
