"""Anyone's Gymnasium env, as a task."""
