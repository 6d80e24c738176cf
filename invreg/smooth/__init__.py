"""The engine under every smooth model: penalised, reweighted least squares over blocks of rows."""
