"""Geometry, seeding, errors and the plumbing that every layer shares."""
