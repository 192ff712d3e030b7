"""What all arm tasks share."""
