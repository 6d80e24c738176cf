"""What every estimator is built from: its model, its rows and its directions."""
