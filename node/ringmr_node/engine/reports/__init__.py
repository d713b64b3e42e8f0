"""What users are told of a job: its status, result, timeline and counts."""
