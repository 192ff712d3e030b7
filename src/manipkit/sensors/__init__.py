"""Cameras, and the observation modes that are made from them."""
