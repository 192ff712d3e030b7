"""The machinery that every layer relies on: errors, compiled kernels, threads, worker processes and seeds."""
