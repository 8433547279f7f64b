"""Files to columns. All guessing about headers and cells is here."""
