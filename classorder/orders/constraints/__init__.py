"""Rules that an order must obey, and the orders that obey them."""
