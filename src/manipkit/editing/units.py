"""Converts the joints of a LeRobot arm, such as the SO-101, between degrees and -100 to 100 of each joint's range."""

from typing import Any

import numpy as np
import pyarrow as pa

from manipkit.control.calibration import read_spans
from manipkit.control.units import FULL_SCALE, GRIPPER
from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.rows import read_blocks
from manipkit.runtime.errors import UsageError, unknown_name_error

UNITS = ("degrees", "normalized")
# A leader arm has its own calibration, so its commands may lie a little beyond the follower's range.
_MOST_NORMALIZED = 115


def unit_factors(dataset: Dataset, unit: str, calibration: Any) -> dict[str, np.ndarray]:
    """Work out how to convert each feature that holds joints. The gripper runs from 0 to 100 in either unit.

    Args:
        dataset: A dataset whose joints are named as LeRobot names them, such as `shoulder_pan.pos`.
        unit: The unit to convert to, from the other one.
        calibration: The path of the follower's calibration file, or those of the left and the right follower's.

    Returns:
        The (width,) factors on each such feature's values.

    Raises:
        UsageError: The calibration does not fit the dataset, or the values show that they have that unit already.
    """
    if unit not in UNITS:
        raise unknown_name_error("unit", unit, UNITS)
    if calibration is None:
        raise UsageError("Converting units needs the span of each joint. Give the follower's file as --calibration.")
    spans_deg = read_spans(calibration)
    degrees_per_unit = {
        f"{motor}.pos": span / 2 / FULL_SCALE for motor, span in spans_deg.items() if not motor.endswith(GRIPPER)
    }

    factors = {}
    for name, feature in dataset.numeric_features.items():
        labels = feature.dimension_names(feature.width)
        if not degrees_per_unit.keys() & labels:
            continue
        unknown = [label for label in labels if label.endswith(".pos") and label.removesuffix(".pos") not in spans_deg]
        if unknown:
            raise UsageError(f"The calibration has no motor for {', '.join(unknown)} of {name}.")
        if not feature.dtype.startswith("float") or len(feature.shape) > 1:
            raise UsageError(f"{name} cannot be converted, because it is not a vector of floats.")
        to_degrees = np.array([degrees_per_unit.get(label, 1.0) for label in labels])
        factors[name] = to_degrees if unit == "degrees" else 1 / to_degrees
        _require_other_unit(dataset, name, unit, to_degrees, np.isin(labels, list(degrees_per_unit)))
    if not factors:
        raise UsageError(f"No feature of the dataset has a value named {', '.join(degrees_per_unit)}.")
    return factors


def _require_other_unit(dataset: Dataset, name: str, unit: str, to_degrees: np.ndarray, is_joint: np.ndarray) -> None:
    """Refuse values that cannot be in the unit that they would be converted from."""
    extremes = [np.nan_to_num(np.abs(block.values[name])).max(axis=1) for block in read_blocks(dataset, [name])]
    largest = np.max(extremes, axis=0)
    limits = _MOST_NORMALIZED * to_degrees if unit == "normalized" else FULL_SCALE + 0.01
    beyond = np.flatnonzero(is_joint & (largest > limits))
    if len(beyond):
        label = dataset.info.features[name].dimension_names(len(largest))[beyond[0]]
        cause = "it is in degrees already" if unit == "degrees" else "it is not in degrees of this calibration's arm"
        raise UsageError(f"Nothing was written. {label} of {name} reaches {largest[beyond[0]]:.1f}, so {cause}.")


def scale_column(column: pa.ChunkedArray, factors: np.ndarray) -> pa.Array:
    """Multiply each row of a column of whole vectors by (width,) factors, and keep the column's type."""
    cells = column.combine_chunks()
    values = cells.flatten().to_numpy(zero_copy_only=False)
    scaled = (values.reshape(-1, len(factors)) * factors).astype(values.dtype)
    return pa.FixedSizeListArray.from_arrays(scaled.ravel(), len(factors)).cast(cells.type)
