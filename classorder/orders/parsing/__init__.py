"""Orders as users keep them in files."""
