"""Experts, and policies that users bring."""
