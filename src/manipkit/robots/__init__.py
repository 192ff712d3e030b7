"""Arm and tool models, and the cell that they stand in."""
