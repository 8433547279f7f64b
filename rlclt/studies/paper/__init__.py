"""`reproduce` and `decompose`: the paper's results, measured."""
