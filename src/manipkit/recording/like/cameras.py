"""Gives each of the original's cameras a simulated one, in the place that the camera's name suggests."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from manipkit.datasets.reader.dataset import Dataset
from manipkit.datasets.reader.info import CAMERA_DTYPES
from manipkit.recording.like.notes import Note
from manipkit.robots.robot import Robot, name_prefix
from manipkit.runtime.errors import UsageError, unknown_name_error
from manipkit.sensors.cameras import Camera

_WRIST = "wrist"
_FRONT = "front"
# Each fixed place but the front has the direction from the workspace to its camera, and the image's up direction.
_VIEWPOINTS = {
    "top": ((0.15, 0.0, 1.0), (-1.0, 0.0, 0.0)),
    "right": ((0.1, -0.85, 0.55), (0.0, 0.0, 1.0)),
    "left": ((0.1, 0.85, 0.55), (0.0, 0.0, 1.0)),
    "back": ((-0.6, -0.45, 0.75), (0.0, 0.0, 1.0)),
}
_DISTANCE_PER_SCALE_M = 1.45
_TOWARDS_BASE = (0.75, 1.0)  # A camera aims a little short of the workspace's middle, so that it shows the whole arm.
_FOV_RAD = math.radians(48.5)
# The first pattern that is found in a camera's name gives its place.
_WORDS_OF_PLACES = {
    _WRIST: r"wrist|gripper|hand|(^|[^a-z])(arm|ee|eef|tool|ego)([^a-z]|$)|on_?(robot|board)",
    "top": r"(?<!lap)(?<!desk)top|over|above|bird|high|(^|[^a-z])up([^a-z]|$)",
    _FRONT: r"front",
    "left": r"left",
    "right": r"right|side",
    "back": r"back|rear|behind",
}
_MAX_NAME_LENGTH = 50


class MatchedCamera(NamedTuple):
    """The simulated camera that stands in for one of the original's."""

    name: str
    settings: dict[str, Any]
    """The camera's entry in `camera_cfgs`."""


def match_cameras(
    dataset: Dataset, robot: Robot, camera_cfgs: Mapping[str, Any], chosen_places: Mapping[str, str], notes: list[Note]
) -> dict[str, MatchedCamera]:
    """Give a simulated camera for each colour camera of the original, by the name of its feature.

    Args:
        dataset: The original.
        robot: Its robot.
        camera_cfgs: The user's settings. A camera that these place is not guessed.
        chosen_places: The user's place for some of the cameras, by the name of the camera or of its feature.
        notes: Where the guesses are noted.
    """
    features = {key: feature for key, feature in dataset.cameras(*CAMERA_DTYPES).items() if not feature.is_depth}
    names = _camera_names(list(features))
    places = _places(robot)
    chosen = {}
    for name, place in chosen_places.items():
        if name not in names and name not in names.values():
            raise unknown_name_error("camera of the dataset", name, names.values())
        if place not in places:
            raise unknown_name_error("place for a camera", place, places)
        chosen[names.get(name, name)] = place

    own = {name: camera_cfgs[name] for name in names.values() if isinstance(camera_cfgs.get(name), Mapping)}
    unplaced = [name for name in names.values() if name not in chosen and "based_on" not in own.get(name, {})]
    guessed = _guess_places(unplaced, [place for place in places if place not in chosen.values()], robot)
    for name, place in guessed.items():
        others = "|".join(other for other in places if other != place)
        notes.append(Note("guessed", f"{name} is the {place} camera. Change that with --camera {name}={others}."))

    place_of_camera = chosen | guessed
    cameras = {}
    for key, name in names.items():
        settings = dict(own.get(name, {}))
        if name in chosen and "based_on" in settings:
            settings = {}  # These describe the place that the user has just replaced.
        if name in place_of_camera:
            settings = places[place_of_camera[name]] | settings
        cameras[key] = MatchedCamera(name, settings | features[key].image_size._asdict())
    return cameras


def _camera_names(features: list[str]) -> dict[str, str]:
    """Name a camera for each feature. It has the feature's own last part, if `camera_cfgs` can take that name."""
    names: dict[str, str] = {}
    for feature in features:
        last_part = re.sub(r"^observation\.(images\.)?", "", feature)
        name = re.sub(r"[^A-Za-z0-9_-]", "_", last_part)[:_MAX_NAME_LENGTH]
        if not name or name in Camera.model_fields:
            name += "_camera"
        names[feature] = f"{name}_{len(names)}" if name in names.values() else name
    return names


def _places(robot: Robot) -> dict[str, dict[str, Any]]:
    """Give the settings of a camera in each place, in the order in which cameras that give no hint take them."""
    base_camera = robot.camera_on("base")
    tool_camera = robot.camera_on("tool")
    places: dict[str, dict[str, Any]] = {_FRONT: {"based_on": base_camera or "overview"}}
    if tool_camera:
        places |= {prefix + _WRIST: {"based_on": prefix + tool_camera} for prefix in map(name_prefix, robot.arms)}

    workspaces = np.array([robot.workspace_of(arm) for arm in robot.arms])
    target = np.append(workspaces.mean(axis=(0, 2)) * _TOWARDS_BASE, 0.0)
    distance = _DISTANCE_PER_SCALE_M * robot.scale + np.ptp(workspaces[:, 1, 0])
    for place, (direction, up) in _VIEWPOINTS.items():
        eye = target + distance * np.divide(direction, np.linalg.norm(direction))
        aim = {"mount": "base", "eye": eye.round(3).tolist(), "target": target.round(3).tolist(), "up": list(up)}
        places[place] = places[_FRONT] | aim | {"fov": round(_FOV_RAD, 3)}
    return places


def _guess_places(names: list[str], free_places: list[str], robot: Robot) -> dict[str, str]:
    guessed = {}
    for name in names:
        place = _suggested_place(name, robot)
        if place in free_places:
            guessed[name] = place
            free_places.remove(place)
    # A name such as `laptop` or `camera2` is likelier to be a fixed camera's than a wrist's.
    free_places.sort(key=lambda place: place.endswith(_WRIST))
    for name in names:
        if name not in guessed:
            if not free_places:
                raise UsageError(f"No place is left for the camera {name}. Give it one with --camera {name}=PLACE.")
            guessed[name] = free_places.pop(0)
    return {name: guessed[name] for name in names}


def _suggested_place(name: str, robot: Robot) -> str | None:
    name = name.lower()
    place = next((place for place, words in _WORDS_OF_PLACES.items() if re.search(words, name)), None)
    # With two arms, a camera that is named only after one of them is that arm's.
    arms = [arm for arm in robot.arms if arm in name]
    if arms and (place == _WRIST or (place in arms and "side" not in name)):
        return name_prefix(arms[0]) + _WRIST
    return place
