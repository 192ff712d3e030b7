"""The checks that are particular to the `lewm` layout."""
