"""What a batch step does as it runs. Importing any of it needs pyarrow."""
