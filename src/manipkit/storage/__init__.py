"""Episodes and their tasks, as datasets store them."""
