"""Output folders: their files, and the steps of a commit on each file system."""
