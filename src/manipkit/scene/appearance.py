"""A random appearance for each episode. An episode keeps only random numbers, which are applied at each render."""

import math
from collections.abc import Sequence
from typing import Annotated, Literal

import mujoco
import numpy as np
from pydantic import Field

from manipkit.geometry import poses
from manipkit.render.spatial.records import NOTHING
from manipkit.scene.arena import FLOOR_GEOM, TABLE_GEOM
from manipkit.scene.ranges import Ranges, Width
from manipkit.scene.textures import TEXTURE_NAMES
from manipkit.sensors.vision import CameraScene

Look = Literal["desk", "wild"]
"""A desk in a room as a webcam sees it, or a table of any colour on an endless floor."""

_SURFACES = (TABLE_GEOM, FLOOR_GEOM)
# The lift's stored appearances have room for this many groups of geoms, though the lift uses fewer.
_MIN_COLOR_GROUPS = 4

# The parts of one camera's row of an appearance, and of the light's.
_CAMERA_SHIFT = slice(0, 3)
_CAMERA_TURN = slice(3, 6)
_CAMERA_FOV = 6
_LIGHT_TURN = slice(0, 3)
_LIGHT_TINT = slice(3, 6)
_LIGHT_BRIGHTNESS = slice(6, 7)
_AMBIENT_BRIGHTNESS = slice(7, 8)


class AppearanceRanges(Ranges):
    """How far the cameras, the light and the colours may vary. A share is a fraction of the nominal value."""

    camera_shift_m: Annotated[Width, Field(le=0.1)]
    camera_turn_deg: Annotated[Width, Field(le=45)]
    camera_fov_share: Annotated[Width, Field(le=0.5)]
    light_turn_deg: Annotated[Width, Field(le=90)]
    light_brightness_share: Annotated[Width, Field(le=1)]
    light_tint_share: Annotated[Width, Field(le=1)]
    surface_colour: Annotated[Width, Field(le=1)]
    """How far the table's and the floor's colour may vary, on a scale of 0 to 1 in each channel."""
    object_colour: Annotated[Width, Field(le=1)]
    other_texture_share: Annotated[Width, Field(le=1)]
    """The share of episodes in which the table gets another texture, and likewise the floor."""


# Objects keep close to their colours, since instructions name them by those.
USUAL_APPEARANCE = AppearanceRanges(
    camera_shift_m=0.005,
    camera_turn_deg=2,
    camera_fov_share=0.04,
    light_turn_deg=30,
    light_brightness_share=0.3,
    light_tint_share=0.1,
    surface_colour=0.15,
    object_colour=0.06,
    other_texture_share=0.7,
)


class RandomAppearance:
    """Draws the appearances of one scene's episodes, and applies them.

    Attributes:
        dtype: The record of one appearance. The textures count from 1 in `TEXTURE_NAMES`, and the other values lie in
            [-1, 1] times the scale. An appearance that is all zeros is the nominal one.
    """

    def __init__(
        self,
        ranges: AppearanceRanges,
        model: mujoco.MjModel,
        camera_names: Sequence[str],
        color_groups: Sequence[Sequence[int]],
    ) -> None:
        """Take the cameras that move, and the ids of the objects' geoms in groups that are tinted alike."""
        self._ranges = ranges
        self._camera_names = sorted(camera_names, reverse=True)  # The lift's datasets store this order.
        self._surface_geoms = [model.geom(name).id for name in _SURFACES]
        self._color_groups = color_groups
        self._texture_ids = np.array([NOTHING, *(_texture_id(model, name) for name in TEXTURE_NAMES)])
        # Datasets store these field names, so they are frozen. "finishes" are the surfaces' textures.
        self.dtype = np.dtype(
            [
                ("cameras", "f8", (len(camera_names), 7)),
                ("light", "f8", 8),
                ("colours", "f8", (len(_SURFACES) + max(len(color_groups), _MIN_COLOR_GROUPS), 3)),
                ("finishes", "i8", len(_SURFACES)),
            ]
        )

    def draw(self, appearance: np.ndarray, rng: np.random.Generator, scale: float) -> None:
        """Fill in one episode's appearance."""
        for field in ("cameras", "light", "colours"):
            appearance[field] = scale * rng.uniform(-1, 1, appearance[field].shape)
        has_other_texture = rng.random(len(_SURFACES)) < scale * self._ranges.other_texture_share
        textures = rng.integers(1, len(TEXTURE_NAMES) + 1, len(_SURFACES))
        appearance["finishes"] = np.where(has_other_texture, textures, 0)

    def apply(self, appearances: np.ndarray, visual_state: CameraScene) -> None:
        """Give each world's cameras and objects the appearance in its row of the (worlds,) records."""
        self._move_cameras(appearances["cameras"], visual_state)
        object_draws = appearances["colours"][:, len(_SURFACES) :]
        _tint(self._color_groups, self._ranges.object_colour * object_draws, visual_state)

    def apply_to_arena(self, appearances: np.ndarray, visual_state: CameraScene) -> None:
        """Give each world's light, table and floor their appearance in the `wild` look."""
        self._change_light(appearances["light"], visual_state)
        surfaces = [[geom] for geom in self._surface_geoms]
        _tint(surfaces, self._ranges.surface_colour * appearances["colours"], visual_state)
        for geom, textures in zip(self._surface_geoms, appearances["finishes"].T, strict=True):
            (slot,) = visual_state.slots([geom])
            np.copyto(visual_state.geoms["texture"][:, slot], self._texture_ids[textures], where=textures > 0)

    def _move_cameras(self, draws: np.ndarray, visual_state: CameraScene) -> None:
        ranges = self._ranges
        for index, name in enumerate(self._camera_names):
            shift = ranges.camera_shift_m * draws[:, index, _CAMERA_SHIFT]
            turn = poses.from_rotvec(math.radians(ranges.camera_turn_deg) * draws[:, index, _CAMERA_TURN])
            visual_state.camera_offsets[name] = poses.pose(shift, turn)
            visual_state.fov_factors[name] = 1 + ranges.camera_fov_share * draws[:, index, _CAMERA_FOV]

    def _change_light(self, draws: np.ndarray, visual_state: CameraScene) -> None:
        ranges = self._ranges
        key_light = visual_state.lights[:, 0]
        turn = poses.from_rotvec(math.radians(ranges.light_turn_deg) * draws[:, _LIGHT_TURN])
        key_light["dir"] = poses.rotate(turn, key_light["dir"])

        tint = 1 + ranges.light_tint_share * draws[:, _LIGHT_TINT]
        direct = tint * (1 + ranges.light_brightness_share * draws[:, _LIGHT_BRIGHTNESS])
        ambient = tint * (1 + ranges.light_brightness_share * draws[:, _AMBIENT_BRIGHTNESS])
        key_light["diffuse"] *= direct
        visual_state.scan_gain *= direct
        visual_state.lights["ambient"] *= ambient[:, None]


def _texture_id(model: mujoco.MjModel, name: str) -> int:
    return mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_TEXTURE, name)  # Only the `wild` look has these textures.


def _tint(groups: Sequence[Sequence[int]], shifts: np.ndarray, visual_state: CameraScene) -> None:
    """Add (worlds, groups, 3) shifts to the colours of groups of geoms."""
    rgba = visual_state.geoms["rgba"]
    for index, geoms in enumerate(groups):
        slots = visual_state.slots(geoms)
        rgba[:, slots, :3] = (rgba[:, slots, :3] + shifts[:, index, None]).clip(0, 1)
