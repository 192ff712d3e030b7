"""Evaluation: measuring how often a policy solves a task."""
