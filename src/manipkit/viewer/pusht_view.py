"""The scene of Push-T, seen from above.

Push-T measures in pixels from the arena's top left corner, with y pointing down, and writes a point as a complex
number. The 3D scene has its origin at the arena's centre, with y pointing up.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manipkit.geometry import poses
from manipkit.pusht import plane, tee
from manipkit.pusht.engine.sim import PlanarSim
from manipkit.pusht.planner.steering import clip_target
from manipkit.pusht.render import scene
from manipkit.viewer.page import Page
from manipkit.viewer.scene_view import SceneView
from manipkit.world.world import World

_SCENE_UNITS_PER_PX = 0.01
_CENTER_PX = tee.ARENA_SIZE / 2
_LAYER_HEIGHT = 0.005  # In scene units. Each shape lies this far above the one before, and so covers it.
_BRIGHTNESS = 0.55  # The page's lights are bright, so every colour but the floor's is dimmed.
_PUSHER_CORNERS = 32


class PushTSceneView(SceneView):
    """Shows the arena, the goal, the T-shaped block and the pusher as flat shapes."""

    _target: complex
    """Where a person wants the pusher, in pixels."""

    def __init__(self, page: Page, world: World) -> None:
        self._page = page
        self._world = world
        self._goal_sliders: list[Any] = []
        # A camera that looked exactly straight down would have no up direction.
        page.set_camera(eye=(0, -0.01, 7.5), target=(0, 0, 0))

        floor_half_side = _CENTER_PX - tee.WALL_NEAR - tee.WALL_RADIUS
        tee_pieces = [_corners(piece) for piece in tee.PIECES]
        disc = tee.PUSHER_RADIUS * np.exp(1j * np.linspace(0, math.tau, _PUSHER_CORNERS, endpoint=False))
        self._meshes: dict[str, Any] = {}
        self._add_mesh("walls", [_square(_CENTER_PX)], scene.BLOCK_EDGE)
        self._add_mesh("floor", [_square(floor_half_side)], scene.FLOOR)
        self._add_mesh("goal", tee_pieces, scene.GOAL)
        self._add_mesh("block", tee_pieces, scene.BLOCK)
        self._add_mesh("pusher", [disc], scene.PUSHER)

    def reset(self) -> None:
        """Put the pusher's target where the pusher is, and the sliders at this episode's goal."""
        self._target = self._pusher_position()
        if self._goal_sliders:
            x, y, angle = self._world.state["goal_pose"][0].tolist()
            values = (x, y, math.degrees(angle) % 360)
            for slider, value in zip(self._goal_sliders, values, strict=True):
                slider.value = round(value, 1)

    def update(self) -> None:
        """Pose the goal, the block and the pusher."""
        (state,) = self._world.state
        self._place("goal", *state["goal_pose"])
        self._place("block", *state["block_pose"])
        self._place("pusher", *state["pusher_pos"])

    def add_goal_controls(self, on_move: Callable[[], None]) -> None:
        """Add sliders for the goal's position in pixels and its angle in degrees."""

        def move_goal(_event: Any) -> None:
            x, y, degrees = (slider.value for slider in self._goal_sliders)
            x, y = np.clip([x, y], 0, tee.ARENA_SIZE)
            sim = self._world.sim
            assert isinstance(sim, PlanarSim)
            sim.move_goal(0, (x, y, math.radians(degrees % 360)))
            on_move()

        maximums = {"Goal x": tee.ARENA_SIZE, "Goal y": tee.ARENA_SIZE, "Goal angle": 360}
        for label, maximum in maximums.items():
            slider = self._page.gui.add_slider(label, min=0.0, max=float(maximum), step=0.1, initial_value=0.0)
            self._page.on_user_event(slider.on_update, move_goal)
            self._goal_sliders.append(slider)

    def add_teleoperation_controls(self, on_input: Callable[[], None]) -> None:
        """Make a drag anywhere in the arena set the pusher's target."""

        def drag(event: Any) -> None:
            target = _arena_point_behind(event.end_position, eye=event.client.camera.position)
            if target is not None:
                self._target = target
                on_input()

        for mesh in self._meshes.values():
            self._page.on_user_event(mesh.on_drag, drag)

    def teleoperation_action(self) -> np.ndarray:
        """Return the (1, 2) target in pixels, kept inside the arena and within reach of the pusher."""
        target = clip_target(self._target, self._pusher_position())
        return np.array([[target.real, target.imag]])

    def _pusher_position(self) -> complex:
        x, y = self._world.state["pusher_pos"][0]
        return complex(x, y)

    def _place(self, name: str, x_px: float, y_px: float, angle: float = 0) -> None:
        mesh = self._meshes[name]
        mesh.position = ((x_px - _CENTER_PX) * _SCENE_UNITS_PER_PX, (_CENTER_PX - y_px) * _SCENE_UNITS_PER_PX, 0)
        mesh.wxyz = poses.from_yaw(-angle)

    def _add_mesh(self, name: str, polygons: Sequence[np.ndarray], palette_index: int) -> None:
        """Add convex polygons, given in pixels around their body's origin, as one mesh above all earlier meshes."""
        triangles = []
        for polygon in polygons:
            for corner in range(2, len(polygon)):
                triangles.append((polygon[0], polygon[corner - 1], polygon[corner]))
        points = np.ravel(triangles) * _SCENE_UNITS_PER_PX
        heights = np.full(len(points), _LAYER_HEIGHT * len(self._meshes))

        brightness = 1 if palette_index == scene.FLOOR else _BRIGHTNESS
        color = scene.PALETTE[palette_index] * brightness
        self._meshes[name] = self._page.scene.add_mesh_simple(
            f"/{name}",
            vertices=np.column_stack([points.real, -points.imag, heights]),
            faces=np.arange(len(points)).reshape(-1, 3),
            color=color.astype(int).tolist(),
            side="double",
            cast_shadow=False,
            receive_shadow=False,
        )


def _arena_point_behind(point: Any, eye: np.ndarray) -> complex | None:
    """Follow the ray from the eye through a scene point to the floor. Return the hit in pixels, or None on a miss."""
    ray = np.subtract(point, eye)
    _, _, eye_height = eye
    _, _, ray_rise = ray
    points_at_floor = ray_rise * eye_height < 0
    if not points_at_floor:
        return None
    x, y, _ = eye - ray * eye_height / ray_rise
    return complex(_CENTER_PX + x / _SCENE_UNITS_PER_PX, _CENTER_PX - y / _SCENE_UNITS_PER_PX)


def _square(half_side: float) -> np.ndarray:
    return _corners(tee.Box(-half_side, -half_side, half_side, half_side))


def _corners(box: tee.Box) -> np.ndarray:
    origin = 0j
    no_rotation = 1 + 0j
    return np.array(plane.box_corners_in_world(box, origin, no_rotation))
