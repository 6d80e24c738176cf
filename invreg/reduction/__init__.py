"""Sufficient dimension reduction: the estimators, their shared results and their tests."""
