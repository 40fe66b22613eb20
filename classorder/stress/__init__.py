"""Finding a learner's worst and best order, and confirming them."""
