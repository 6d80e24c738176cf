"""Sufficient dimension reduction: a file for each estimator, over the parts that they share."""
