"""`estimate`, `coverage` and `record`: values from logs."""
