"""The results that every estimator shares, a topic to a file."""
