"""The files of the `lewm` layout, which stores Push-T for world models."""
