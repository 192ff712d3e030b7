"""GR00T's `meta/modality.json`, which names the parts of the state and the action, the cameras and the instruction."""

import itertools
from pathlib import Path
from typing import Any

from manipkit.datasets.reader.files import BYTE_ORDER_MARK, parse_object, read_text
from manipkit.datasets.reader.info import Feature
from manipkit.editing.output import Output
from manipkit.files.json_files import write_json
from manipkit.runtime.errors import UsageError
from manipkit.runtime.findings import Fault

MODALITY_PATH = "meta/modality.json"

# GR00T reads a part from the feature of this name, unless the part states an `original_key`.
_DEFAULT_KEYS = {
    "state": "observation.state",
    "action": "action",
    "video": "observation.images.{}",
    "annotation": "annotation.{}",
}
_SIDES = ("left", "right")


def make_modality(output: Output) -> dict[str, Any]:
    """Describe the output for GR00T. If its first source has a description, that is brought up to date."""
    source = output.template
    if (source.root / MODALITY_PATH).is_file():
        try:
            text = read_text(source.root, MODALITY_PATH).removeprefix(BYTE_ORDER_MARK)
            return _with_new_names(parse_object(text, MODALITY_PATH), output)
        except Fault as fault:
            raise UsageError(f"Cannot read the dataset's {MODALITY_PATH}. {fault} Fix or remove that file.") from None

    if source.state is None or source.action is None:
        raise UsageError(f"GR00T needs a state and an action, and {source.root} lacks one under any usual name.")
    features = source.info.features
    cameras = [name for name, feature in source.cameras("video").items() if not feature.is_depth]
    camera_names = [output.features[name] for name in cameras if name in output.features]
    modality = {
        "state": _parts(features[source.state], source.state),
        "action": _parts(features[source.action], source.action),
        "annotation": {"human.task_description": {"original_key": "task_index"}},
    }
    videos = {
        name.removeprefix("observation.").removeprefix("images."): {"original_key": name} for name in camera_names
    }
    return _with_new_names(modality, output) | {"video": videos}


def write_modality(output: Output, out: Path) -> None:
    """Write the file if it was asked for, or if the source's would name features that the output does not have."""
    is_outdated = (output.new_names or output.dropped_features) and (output.template.root / MODALITY_PATH).is_file()
    if output.modality or is_outdated:
        write_json(out / MODALITY_PATH, output.modality or make_modality(output))


def _parts(feature: Feature, name: str) -> dict[str, dict[str, Any]]:
    """Split a vector into arms and grippers by the names of its values, as GR00T's SO-100 set-up does."""
    parts: dict[str, dict[str, Any]] = {}
    start = 0
    for part, labels in itertools.groupby(feature.dimension_names(feature.width), _part_of):
        end = start + len(list(labels))
        unique_name = f"{part}_from_{start}" if part in parts else part
        parts[unique_name] = {"start": start, "end": end, "original_key": name}
        start = end
    return parts


def _part_of(label: str) -> str:
    side = next((side for side in _SIDES if label.startswith(f"{side}_")), None)
    if "gripper" in label:
        return f"{side}_gripper" if side else "gripper"
    return f"{side or 'single'}_arm"


def _with_new_names(modality: dict[str, Any], output: Output) -> dict[str, Any]:
    updated = dict(modality)
    for section, default_key in _DEFAULT_KEYS.items():
        if not isinstance(modality.get(section), dict):
            continue
        updated[section] = {}
        for name, part in modality[section].items():
            key = str(part.get("original_key") or default_key.format(name)) if isinstance(part, dict) else ""
            if key in output.new_names:
                updated[section][name] = part | {"original_key": output.new_names[key]}
            elif key not in output.dropped_features:
                updated[section][name] = part
    return updated
