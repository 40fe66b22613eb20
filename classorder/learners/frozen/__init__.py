"""Closed-form learners on embeddings: a formula in place of training."""
