"""`manipkit train`."""
