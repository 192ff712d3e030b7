"""Turns an episode into the rows and images of each layout.

Recording writes what these functions return, and `validate --replay` compares a dataset with it.
"""
