"""One file a task, and the catalogue that names them."""
