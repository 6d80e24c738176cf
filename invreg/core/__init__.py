"""Arrays in, frozen dataclasses out: moments, rank, least squares and cutting."""
