"""One file a method, or a family of small ones."""
