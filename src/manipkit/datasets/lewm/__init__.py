"""The fixed parts of the `lewm` format: Push-T for world models."""
