"""`--like`: works out how to simulate data that can be merged with someone's real recording.

The *original* is the dataset that the user names. `match.py` puts the steps together.
"""
