"""What dropping targets from a wheel does to each GPU, and the best targets under a limit."""
