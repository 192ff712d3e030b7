"""Networks as policies, and the checkpoints that hold them."""
