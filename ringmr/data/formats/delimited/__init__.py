"""CSV and its relatives. pyarrow parses them; the `csv` module locates what is irregular."""
