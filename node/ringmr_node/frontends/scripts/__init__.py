"""Functions that arrive as text, in JavaScript or Python, and that take and give JSON in batches."""
