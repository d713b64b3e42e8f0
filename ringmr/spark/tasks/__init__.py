"""What workers run for an RDD's steps. A job's pickle names these, so they import little."""
