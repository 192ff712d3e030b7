"""Robots as data, and the arms and grippers that they have once they stand in a scene."""
