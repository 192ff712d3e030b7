"""Cameras, observation terms, and the visual observation modes."""
