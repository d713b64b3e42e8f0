"""Arrow columns as PostgreSQL's rows, by kernels over whole columns. It runs in a worker."""
