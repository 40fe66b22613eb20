"""The worst and best order of a closed-form learner: computed, where others need a model."""
