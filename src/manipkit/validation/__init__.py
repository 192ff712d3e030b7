"""Checks a dataset for faults, in one streaming pass over its rows.

`inspection` runs the checks in order, and is the place to start reading. `codes` lists what they can report.

Throughout the package, "the loader" is LeRobot's official dataset loader, and "the converter" is its script that turns
v2.1 into v3.0.
"""

TIMESTAMP_TOLERANCE_S = 1e-4
"""How far a timestamp may be from `frame_index / fps` by default, in seconds. The loader allows the same."""
