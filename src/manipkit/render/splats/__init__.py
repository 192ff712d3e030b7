"""Draws 3D Gaussian Splatting scans (Kerbl et al., 2023) on the CPU, and composites them with images of the geoms.

A *scan* is a set of *splats*: coloured, translucent 3D Gaussians. `scan` loads one from a file. `projection` turns each
splat into its *footprint*, a 2D Gaussian in one image. `blending` blends the footprints from front to back. `backdrop`
puts these steps together, and is the place to start reading.
"""
