"""The step loop: what a task is, how its worlds are stepped, and how episodes are played and replayed."""
