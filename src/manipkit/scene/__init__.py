"""What stands around the robot: the arena, objects, their placement, and randomisation."""
