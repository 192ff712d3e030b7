"""Reads the calibration files that `lerobot-calibrate` writes. This needs no MuJoCo."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from manipkit.files.paths import user_path
from manipkit.runtime.errors import UsageError

DEGREES_PER_STEP = 360 / 4095
"""LeRobot's own factor for a motor of 4,096 steps."""

_MAX_FILE_BYTES = 2**20
_TWO_ARMS = ("left_", "right_")


class _Motor(pydantic.BaseModel):
    range_min: int
    range_max: int
    drive_mode: int = 0


def read_spans(calibration: Any) -> Any:
    """Turn the `calibration` keyword into the span of each motor in degrees, by the motor's name.

    The keyword is the path of a file, or the paths of the left and the right arm's files. A dataset stores the spans
    themselves, so anything else is returned as it is, for the settings to check.
    """
    if isinstance(calibration, str) and "," in calibration and not user_path(calibration).is_file():
        calibration = [path.strip() for path in calibration.split(",")]
    if isinstance(calibration, str | os.PathLike):
        return _read_file(user_path(calibration))
    is_pair = isinstance(calibration, list | tuple) and len(calibration) == len(_TWO_ARMS)
    if is_pair and all(isinstance(path, str | os.PathLike) for path in calibration):
        spans: dict[str, float] = {}
        for prefix, path in zip(_TWO_ARMS, calibration, strict=True):
            spans |= {prefix + motor: span for motor, span in _read_file(user_path(path)).items()}
        return spans
    return calibration


def check_motors(spans_deg: Mapping[str, float], motors: list[str], robot_name: str) -> None:
    """Refuse a calibration that is not one of a robot with exactly these motors."""
    if spans_deg.keys() != set(motors):
        hint = " Give the left and the right arm's files as LEFT,RIGHT." if len(motors) > len(spans_deg) * 1.5 else ""
        raise UsageError(
            f"The calibration has the motors {', '.join(spans_deg)}, and {robot_name} has {', '.join(motors)}.{hint}"
        )


def _read_file(path: Path) -> dict[str, float]:
    if not path.is_file() or path.stat().st_size > _MAX_FILE_BYTES:
        raise UsageError(
            f"calibration: {path} is not a file of at most 1 MB. Give the JSON file that lerobot-calibrate wrote for "
            "the follower arm."
        )
    try:
        motors = pydantic.TypeAdapter(dict[str, _Motor]).validate_json(path.read_text("utf-8-sig"))
    except UnicodeError as error:
        raise UsageError(f"Cannot read the calibration {path} as UTF-8: {error}.") from None
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise UsageError(f"{path} is not a LeRobot calibration. In {place}: {first['msg']}.") from None
    if not motors:
        raise UsageError(f"The calibration {path} has no motors. Calibrate the arm again.")

    for name, motor in motors.items():
        if not 0 < motor.range_max - motor.range_min <= round(360 / DEGREES_PER_STEP):
            raise UsageError(
                f"In {path}, {name} cannot range from {motor.range_min} to {motor.range_max}. Calibrate the arm again, "
                "and move that joint through its whole range."
            )
        if motor.drive_mode:
            raise UsageError(
                f"In {path}, {name} has a drive_mode of {motor.drive_mode}, so that motor turns the other way than the "
                "simulated one. LeRobot writes 0 for every motor of an SO-101."
            )
    return {name: (motor.range_max - motor.range_min) * DEGREES_PER_STEP for name, motor in motors.items()}
