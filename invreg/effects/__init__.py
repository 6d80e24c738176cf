"""What each variable does to the response, on its own scale, for any model that predicts."""
