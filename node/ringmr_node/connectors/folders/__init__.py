"""A folder of files as a job's output. `sink.py` explains the commit."""
