"""Policies: scripted experts, trained networks, and the functions and objects that users bring."""
