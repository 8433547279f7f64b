"""`inspect`: a problem's limit."""
