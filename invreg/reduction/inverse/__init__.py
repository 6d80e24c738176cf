"""What the inverse methods share beyond `analysis`: their tests, prediction and summary."""
