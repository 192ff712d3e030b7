"""The planner behind the Push-T expert: a search over simulated pushes, in closed loop.

The expert solves an episode as a series of push attempts. In each, it chooses a straight push, travels around the T to
where the push starts, pushes, and backs away.

- `controller` runs that loop for one world, and is the entry point.
- `search` chooses a push, by the costs in `cost`, from the candidates in `primitives`.
- `roadmap` finds routes around the T, and `steering` makes the pusher follow them.
- `attempt` records what each attempt set out to do, and what it did.
- `pose` measures the distance between poses of the T.
"""
