"""Changes what cameras see along the visual axes of `vary`. All of it follows from one seed for each episode."""

import math
from collections.abc import Mapping

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.runtime.seeding import uniform_noise
from manipkit.scene import axes
from manipkit.scene.arena import FLOOR_GEOM, TABLE_GEOM
from manipkit.scene.axes import Axis
from manipkit.scene.textures import TEXTURE_NAMES
from manipkit.sensors.cameras import Camera
from manipkit.sensors.vision import CameraScene

VISUAL_AXES = (Axis.CAMERA_POSE, Axis.LIGHTING, Axis.TEXTURES)

# No table of the `desk` look has one of these. The `wild` look has only its own textures.
_BOLD_TEXTURES = ("bricks", "floor_tiles", "painting", "print", *TEXTURE_NAMES)
_NO_OFFSET = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)


class AxisAppearance:
    """Moves the cameras, and changes the light and the surfaces, on top of an episode's usual appearance."""

    def __init__(self, strengths: Mapping[str, int], model: mujoco.MjModel, cameras: Mapping[str, Camera]) -> None:
        self._strengths = strengths
        self._largest_shifts_m = {
            camera.based_on or name: axes.HAND_CAMERA_SHIFT_M if camera.is_on_hand else axes.CAMERA_SHIFT_M
            for name, camera in cameras.items()
        }
        self._surface_geoms = {name: model.geom(name).id for name in (TABLE_GEOM, FLOOR_GEOM)}
        self._textures = np.array([index for index in range(model.ntex) if model.texture(index).name in _BOLD_TEXTURES])

    def apply(self, seeds: np.ndarray, visual_state: CameraScene) -> None:
        """Change each world of a visual state as its one of the (worlds,) seeds says."""
        if Axis.CAMERA_POSE in self._strengths:
            self._move_cameras(seeds, self._strengths[Axis.CAMERA_POSE], visual_state)
        if Axis.LIGHTING in self._strengths:
            _change_light(seeds, self._strengths[Axis.LIGHTING], visual_state)
        if Axis.TEXTURES in self._strengths:
            self._change_surfaces(seeds, self._strengths[Axis.TEXTURES], visual_state)

    def _move_cameras(self, seeds: np.ndarray, strength: int, visual_state: CameraScene) -> None:
        for name, largest_shift_m in self._largest_shifts_m.items():
            shift = strength * largest_shift_m * _draw(seeds, f"shift of {name}", 3)
            turn = strength * math.radians(axes.CAMERA_TURN_DEG) * _draw(seeds, f"turn of {name}", 3)
            usual_offsets = visual_state.camera_offsets.get(name, np.array(_NO_OFFSET))
            visual_state.camera_offsets[name] = poses.from_frame(
                usual_offsets, poses.pose(shift, poses.from_rotvec(turn))
            )

    def _change_surfaces(self, seeds: np.ndarray, strength: int, visual_state: CameraScene) -> None:
        for name, geom in self._surface_geoms.items():
            (slot,) = visual_state.slots([geom])
            surface = visual_state.geoms[:, slot]
            shifts = strength * axes.SURFACE_COLOR_SHIFT * _draw(seeds, f"colour of {name}", 3)
            surface["rgba"][:, :3] = (surface["rgba"][:, :3] + shifts).clip(0, 1)

            chances, picks = (_draw(seeds, f"texture of {name}", 2).T + 1) / 2
            textures = self._textures[(picks * len(self._textures)).astype(int)]
            surface["texture"] = np.where(chances < strength / axes.MAX_STRENGTH, textures, surface["texture"])


def _change_light(seeds: np.ndarray, strength: int, visual_state: CameraScene) -> None:
    brightness = 2 ** (strength * axes.LIGHT_STOPS * _draw(seeds, "brightness", 1))
    factors = brightness * (1 + strength * axes.LIGHT_TINT_SHARE * _draw(seeds, "tint", 3))
    for field in ("ambient", "diffuse", "specular"):
        visual_state.lights[field] *= factors[:, None]
    visual_state.scan_gain *= factors

    key_light = visual_state.lights[:, 0]
    turn = strength * math.radians(axes.LIGHT_TURN_DEG) * _draw(seeds, "turn of the light", 3)
    key_light["dir"] = poses.rotate(poses.from_rotvec(turn), key_light["dir"])


def _draw(seeds: np.ndarray, purpose: str, width: int) -> np.ndarray:
    return uniform_noise(seeds, np.zeros_like(seeds), purpose, width)
