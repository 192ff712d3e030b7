"""The arm grasps a bottle that stands on its table, and holds it at a goal."""
