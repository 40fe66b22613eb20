"""The searches for an order with the lowest or the highest score."""
