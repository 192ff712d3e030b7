"""Writes a mended copy of a LeRobot dataset."""
