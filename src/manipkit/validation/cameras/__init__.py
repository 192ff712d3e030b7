"""Checks what the cameras show. `check` runs the checks, on the frames that `sampling` chooses."""
