"""What turns an order and a seed into an Outcome."""
