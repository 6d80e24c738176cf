"""From a table and a formula, or from arrays, to the columns of a model."""
