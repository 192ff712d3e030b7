"""Turns a user's robot file, and the MJCF or URDF that it names, into a `Robot`. `reader` is the way in."""
