"""How a world looks. An episode keeps only its random numbers, and they are applied whenever it is drawn."""

import math
from collections.abc import Sequence
from typing import Annotated

import mujoco
import numpy as np
from pydantic import Field

from manipkit.geometry import poses
from manipkit.render.spatial.records import NOTHING
from manipkit.robots.finishes import FINISHES
from manipkit.sensors.vision import Scene
from manipkit.world.arm.ranges import Ranges, Width

_CAMERAS = ("hand_camera", "base_camera")
_SURFACES = ("table_top", "floor")
_MOST_OBJECTS = 4

LOOK = np.dtype(
    [
        ("cameras", "f8", (len(_CAMERAS), 7)),  # Shift, turn and field of view.
        ("light", "f8", 8),  # Turn, tint, brightness, and the ambient light's.
        ("colours", "f8", (len(_SURFACES) + _MOST_OBJECTS, 3)),
        ("finishes", "i8", len(_SURFACES)),
    ]
)
"""But for the finishes, each lies in [-1, 1] times the scale. All zero is the nominal look."""


class Appearance(Ranges):
    camera_shift_m: Annotated[Width, Field(le=0.1)]
    camera_turn_deg: Annotated[Width, Field(le=45)]
    camera_fov_share: Annotated[Width, Field(le=0.5)]
    light_turn_deg: Annotated[Width, Field(le=90)]
    light_brightness_share: Annotated[Width, Field(le=1)]
    light_tint_share: Annotated[Width, Field(le=1)]
    surface_colour: Annotated[Width, Field(le=1)]
    object_colour: Annotated[Width, Field(le=1)]
    other_texture_share: Annotated[Width, Field(le=1)]

    def draw(self, look: np.ndarray, rng: np.random.Generator, scale: float) -> None:
        for name in ("cameras", "light", "colours"):
            look[name] = scale * rng.uniform(-1, 1, look[name].shape)
        changed = rng.random(len(_SURFACES)) < scale * self.other_texture_share
        look["finishes"] = changed * rng.integers(1, len(FINISHES) + 1, len(_SURFACES))

    def apply(self, look: np.ndarray, scene: Scene, model: mujoco.MjModel, objects: Sequence[Sequence[str]]) -> None:
        """`objects` are the geoms that share a colour."""
        for name, (shift, turn, fov) in zip(
            _CAMERAS, (np.split(each, [3, 6], axis=1) for each in look["cameras"].swapaxes(0, 1)), strict=True
        ):
            scene.camera_offsets[name] = poses.pose(
                self.camera_shift_m * shift, poses.from_turn(math.radians(self.camera_turn_deg) * turn)
            )
            scene.fov_factors[name] = 1 + self.camera_fov_share * fov[:, 0]

        turn, tint, brightness, ambient = np.split(look["light"], [3, 6, 7], axis=1)
        key, colour = scene.lights[:, 0], 1 + self.light_tint_share * tint
        key["dir"] = poses.rotate(poses.from_turn(math.radians(self.light_turn_deg) * turn), key["dir"])
        for lit in key["diffuse"], scene.scan_light:
            lit *= colour * (1 + self.light_brightness_share * brightness)
        scene.lights["ambient"] *= (colour * (1 + self.light_brightness_share * ambient))[:, None]

        ids, rgba = scene.geoms["id"][0].tolist(), scene.geoms["rgba"]
        groups = [([name], self.surface_colour) for name in _SURFACES] + [
            (list(names), self.object_colour) for names in objects
        ]
        for (names, width), shift in zip(groups, look["colours"].swapaxes(0, 1), strict=False):
            for slot in (ids.index(model.geom(name).id) for name in names):
                rgba[:, slot, :3] = (rgba[:, slot, :3] + width * shift).clip(0, 1)
        textures = np.array([NOTHING, *(model.texture(name).id for name in FINISHES)])
        for name, finish in zip(_SURFACES, look["finishes"].T, strict=True):
            np.copyto(scene.geoms["texture"][:, ids.index(model.geom(name).id)], textures[finish], where=finish > 0)
