"""Keys, values and columns as bytes, and the formats of files."""
