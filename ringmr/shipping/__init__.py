"""Getting a job's code, modules and packages from the client into a worker."""
