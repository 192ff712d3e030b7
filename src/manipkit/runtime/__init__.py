"""How work gets run: errors, kernels, threads, workers and seeds."""
