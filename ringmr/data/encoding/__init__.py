"""Keys, values and blocks as bytes."""
