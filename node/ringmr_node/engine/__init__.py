"""Running jobs: facts, the choice of tasks, pieces and outcomes."""
