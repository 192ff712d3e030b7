"""Renderers: of MuJoCo models on the CPU (`spatial`) or with MuJoCo Warp (`warp`), and of scanned scenes (`splats`)."""
