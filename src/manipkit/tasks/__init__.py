"""One file for each task, with its expert and its registration, and the catalogue that makes them by name."""
