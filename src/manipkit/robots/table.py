"""Where the table stands in the world, in metres. A robot's mount and workspace are laid out around it."""

TABLE_HEIGHT_M = 0.72
TABLE_CENTER_M = (0.06, 0.0)
TABLE_HALF_SIZE_M = (0.35, 0.45)
