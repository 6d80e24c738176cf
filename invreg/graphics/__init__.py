"""Pictures of arrays. Results import these modules inside their plot methods."""
