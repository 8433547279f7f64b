"""Results, and their terminal, figure, HTML and on-disk forms."""
