"""Someone else's Gymnasium env, as a task that `collect` and `eval` can run."""
