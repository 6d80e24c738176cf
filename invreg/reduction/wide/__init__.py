"""Fits for more predictors than rows: structured errors and penalties."""
