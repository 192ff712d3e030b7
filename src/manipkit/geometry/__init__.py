"""Rotations and poses in space, for NumPy and for kernels."""
