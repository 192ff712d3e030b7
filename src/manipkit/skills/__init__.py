"""Skills, from which a task's scripted expert is put together."""
