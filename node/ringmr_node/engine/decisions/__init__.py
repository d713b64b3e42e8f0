"""From a job's facts to the tasks that a node should run. Everything here is pure."""
