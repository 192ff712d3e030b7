"""Converts stored episodes of an arm task to another action mode, rate or unit, by simulating them again.

- `tasks` makes the task as it was recorded, and the task to convert to.
- `schedule` works out where each arm should be at each step of the new episode.
- `tracking` keeps an arm on its schedule in closed loop, and `object_drift` adapts that to objects that moved.
- `follower` plays and judges the new episodes, and tries again where one is no longer solved.
- `source` hands the new episodes to the recorder, and keeps count of those that were lost.
"""
