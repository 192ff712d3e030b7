"""Batched physics backends."""
