"""What the code knows of `gripper.xml`."""

import math

import numpy as np

ACTUATOR, DRIVER = "tool/fingers", "tool/left_driver"
STROKE_M = 0.085
_LINK = complex(0.043, 0.0375)  # Along the tool and across it, when open.


def opening(driver_angle: np.ndarray) -> np.ndarray:
    """Between the pads, in metres."""
    return STROKE_M - 2 * (_LINK.imag - abs(_LINK) * np.sin(math.atan2(_LINK.imag, _LINK.real) - driver_angle))
