"""Measures how often a policy solves a task."""
