"""A model of one learner's accuracy on any order, and the search that it guides."""
