"""The step loop, and the episodes that it makes."""
