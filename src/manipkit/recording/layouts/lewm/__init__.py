"""The `lewm` layout."""
