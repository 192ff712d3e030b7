"""Writes one HTML page about a dataset, and tests whether the dataset behaves like a reference.

The dataset under test is the *sample*. The *reference* is an evaluation, or another dataset. A *measure* is a quantity
with one value for each episode, such as its length.
"""
