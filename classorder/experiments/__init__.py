"""Studies and stress tests: one plan, folder, journal and queue of tasks."""
