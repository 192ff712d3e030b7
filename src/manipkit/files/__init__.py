"""Reads and writes the files that users name, and keeps private details out of the files that they share."""
