"""Sources and sinks: how blocks, datasets and buckets become a job's input, and take its output."""
