"""`manipkit publish`."""
