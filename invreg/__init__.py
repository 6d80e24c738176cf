"""Find the shape of a regression."""
