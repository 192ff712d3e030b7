"""`manipkit view`."""
