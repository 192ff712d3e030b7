"""The experts of the arm tasks."""
