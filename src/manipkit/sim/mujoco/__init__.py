"""The MuJoCo backend."""
