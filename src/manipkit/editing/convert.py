"""`manipkit convert`: write a LeRobot dataset in another version, or with other names or units."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from manipkit.datasets.hub import dataset_path
from manipkit.editing.draft import draft_folder
from manipkit.editing.features import check_form, check_new_names, describe_dropped, features_to_drop
from manipkit.editing.modality import make_modality
from manipkit.editing.output import Output
from manipkit.editing.plan import plan_copy
from manipkit.editing.units import unit_factors
from manipkit.editing.writer import copying_options, write_and_validate
from manipkit.files.paths import user_path
from manipkit.runtime.errors import IntegrityError, UsageError
from manipkit.runtime.progress import Progress, no_progress
from manipkit.validation import TIMESTAMP_TOLERANCE_S
from manipkit.validation.inspection import Inspection


def convert(
    dataset: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    to: str | None = None,
    rename: Mapping[str, str] | None = None,
    drop_features: Iterable[str] = (),
    joint_units: str | None = None,
    calibration: str | os.PathLike[str] | None = None,
    codec: str | None = None,
    groot: bool = False,
    tolerance: float = TIMESTAMP_TOLERANCE_S,
    workers: int | None = None,
    progress: Progress = no_progress,
) -> dict[str, Any]:
    """Write a copy of a LeRobot dataset in another form. Faults that have one right answer are fixed on the way.

    Args:
        dataset: The folder of a LeRobot dataset of any version, or `hf://owner/name`. It is not changed.
        out: A new or empty folder for the copy.
        to: The version to write, `v2.1` or `v3.0`. The default is the dataset's own.
        rename: The new name of each feature to rename, by its present name.
        drop_features: The names of features to leave out.
        joint_units: Convert the joints to `degrees` or to `normalized`, which is -100 to 100, from the other unit.
        calibration: For `joint_units`, the follower arm's calibration file, or `LEFT,RIGHT` for two arms.
        codec: Encode the colour videos that have another codec again, as `h264`, `av1` or `hevc`.
        groot: Also write GR00T's `meta/modality.json`, and the overall statistics that it reads.
        tolerance: How far a timestamp may be off, in seconds.
        workers: How many processes validate the datasets. The default is one for each core.
        progress: Called with the current activity, the amount done and the total.

    Returns:
        The report that `validate` gives for the copy. Its added key `changes` describes each change in words.

    Raises:
        UsageError: `out` is not a new or empty folder outside the dataset, or an option does not fit the dataset.
        IntegrityError: An error in the dataset leaves no way to write a copy.
    """
    check_form(to, codec)
    if calibration is not None and joint_units is None:
        raise UsageError("A calibration only serves to convert units. Add --joint-units, or leave it out.")
    root = dataset_path(dataset)
    out_root = user_path(out)
    options = copying_options(tolerance, workers, progress)

    with draft_folder(out_root, [root]) as draft:
        inspection = Inspection(root, options)
        plan = plan_copy(inspection, "convert")
        source = plan.dataset
        layout = to or source.layout
        dropped = features_to_drop([source], drop_features, layout)
        new_names = dict(rename or {})
        check_new_names(source, new_names, dropped)

        factors = unit_factors(source, joint_units, calibration) if joint_units else {}
        factors = {name: values for name, values in factors.items() if name not in dropped}
        for name in factors:
            if inspection.findings.has("value-null", "vector-length", feature=name):
                raise IntegrityError(
                    f"Nothing was written. {name} has null or misshapen cells, which cannot be converted."
                )

        output = Output([plan], layout, new_names, dropped, factors, codec)
        if groot:
            output = replace(output, modality=make_modality(output))
        result = write_and_validate(output, draft, out_root, options)

    changes = [f"Converted from {source.layout} to {layout}."] if layout != source.layout else []
    changes += [f"Renamed {name} to {new_name}." for name, new_name in new_names.items()]
    changes += [f"Converted the joints of {name} to {joint_units}." for name in factors]
    return result | {"changes": changes + describe_dropped(dropped) + result["changes"]}
