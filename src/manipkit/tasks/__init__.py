"""One file for each task, with the expert and the registration, and the catalogue that makes tasks by name."""
