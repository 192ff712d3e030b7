"""Neural network policies, and the checkpoints that store them."""
