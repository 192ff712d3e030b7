"""One HTML page about a dataset, and the acceptance of a sample."""
