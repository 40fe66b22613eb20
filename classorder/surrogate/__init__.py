"""Accuracy as a function of the order: a model that is fitted to runs, or an exact one."""
