"""Reading and writing buckets from inside a task."""
