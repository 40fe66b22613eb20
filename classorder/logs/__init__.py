"""What other frameworks write about their own runs. It is parsed, and never executed."""
