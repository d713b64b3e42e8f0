"""What an executor needs of a node. Its batches are Python jobs, so this front end makes no graph."""
