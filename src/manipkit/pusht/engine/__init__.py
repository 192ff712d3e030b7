"""Push-T physics: one kinematic disc, one rigid T and four walls.

The engine reproduces Chipmunk, the engine under gym-pusht's pymunk, for this one scene.

- `engine` steps a batch of worlds, and is the entry point.
- `solver` integrates one substep and solves its contacts.
- `contacts` detects the contacts, and `ordering` sorts them as Chipmunk would.
- `bodies` defines the records that those three share.
- `coverage` measures how much of the goal the T covers.
"""
