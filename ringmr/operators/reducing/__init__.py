"""What becomes of a key's values: aggregators, combiners and reducers."""
