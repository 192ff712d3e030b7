"""Scans made of 3D Gaussians (Kerbl et al., 2023), drawn on the CPU and laid over pictures of the geoms."""
