"""Heuristics that judge what the rows say, and not how they are stored.

`motion` checks every step of each block of episodes. `sketch` keeps a little of each episode, from which `robot` judges
the joints once the whole dataset has been read. That is the place to start reading.
"""
