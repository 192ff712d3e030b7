"""Gymnasium adapters for any task."""
