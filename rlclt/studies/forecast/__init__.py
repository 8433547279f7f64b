"""`forecast`: the error at any n, with no sampling."""
