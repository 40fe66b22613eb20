"""A stress test: search, confirm on fresh seeds, and judge."""
