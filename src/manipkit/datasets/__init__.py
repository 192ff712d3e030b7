"""File formats. Nothing here knows of tasks or simulators."""
