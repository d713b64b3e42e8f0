"""What map, combine, reduce and sort mean. Workers and `run_inline` share this code."""
