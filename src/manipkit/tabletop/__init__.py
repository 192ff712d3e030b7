"""Tasks for a robot arm at a table: what their authors write, and all that they get for it."""
