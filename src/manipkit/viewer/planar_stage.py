"""Push-T, seen from above."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manipkit.geometry import poses
from manipkit.pusht import plane, tee
from manipkit.pusht.engine.engine import PlanarSim
from manipkit.pusht.planner.steering import within_limits
from manipkit.pusht.render import scene
from manipkit.viewer.page import Page
from manipkit.viewer.stage import Stage
from manipkit.world.world import World

_PX = 0.01  # In the scene's units. Its y points up, and its origin is the arena's middle.
_DIMMED = 0.55  # The page's lights are bright.
_MIDDLE = tee.ARENA / 2


class PlanarStage(Stage):
    def __init__(self, page: Page, world: World) -> None:
        self.world, self._page, self._goal_fields = world, page, list[Any]()
        page.look((0, -0.01, 7.5), (0, 0, 0))
        inside = tee.WALL_NEAR + tee.WALL_RADIUS - _MIDDLE
        pieces = [_corners(piece) for piece in tee.PIECES]
        disc = tee.PUSHER_RADIUS * np.exp(1j * np.linspace(0, math.tau, 32, endpoint=False))
        self._shapes = {
            name: self._shape(name, polygons, colour, layer)
            for layer, (name, polygons, colour) in enumerate(
                [
                    ("walls", [_corners(tee.Box(-_MIDDLE, -_MIDDLE, _MIDDLE, _MIDDLE))], scene.BLOCK_EDGE),
                    ("floor", [_corners(tee.Box(inside, inside, -inside, -inside))], scene.FLOOR),
                    ("goal", pieces, scene.GOAL),
                    ("block", pieces, scene.BLOCK),
                    ("pusher", [disc], scene.PUSHER),
                ]
            )
        }

    def begin(self) -> None:
        (state,) = self.world.state
        self._target, (x, y, angle) = complex(*state["pusher_pos"]), state["goal_pose"].tolist()
        for field, value in zip(self._goal_fields, (x, y, math.degrees(angle) % 360), strict=False):
            field.value = round(value, 1)

    def show(self) -> None:
        (state,) = self.world.state
        shown = {"goal": state["goal_pose"], "block": state["block_pose"], "pusher": (*state["pusher_pos"], 0)}
        for name, (x, y, angle) in shown.items():
            shape = self._shapes[name]
            shape.position, shape.wxyz = ((x - _MIDDLE) * _PX, (_MIDDLE - y) * _PX, 0), poses.from_yaw(-angle)

    def add_goal_controls(self, moved: Callable[[], None]) -> None:
        def move(_: Any) -> None:
            x, y, degrees = (field.value for field in self._goal_fields)
            assert isinstance(self.world.sim, PlanarSim)
            self.world.sim.move_goal(0, (*np.clip([x, y], 0, tee.ARENA), math.radians(degrees % 360)))
            moved()

        for label, most in ("Goal x", tee.ARENA), ("Goal y", tee.ARENA), ("Goal angle", 360):
            self._goal_fields.append(field := self._page.gui.add_slider(label, 0.0, float(most), 0.1, 0.0))
            self._page.when(field.on_update, move)

    def add_hand_controls(self, touched: Callable[[], None]) -> None:
        def drag(event: Any) -> None:
            eye = event.client.camera.position
            ray = np.subtract(event.end_position, eye)
            if ray[2] * eye[2] < 0:
                x, y, _ = eye - ray * eye[2] / ray[2]
                self._target = complex(_MIDDLE + x / _PX, _MIDDLE - y / _PX)
                touched()

        for shape in self._shapes.values():
            self._page.when(shape.on_drag, drag)

    def wanted_action(self) -> np.ndarray:
        target = within_limits(self._target, complex(*self.world.state["pusher_pos"][0]))
        return np.array([[target.real, target.imag]])

    def _shape(self, name: str, polygons: Sequence[np.ndarray], colour: int, layer: int) -> Any:
        """Each polygon is convex."""
        fans = [(each[0], *each[corner - 1 : corner + 1]) for each in polygons for corner in range(2, len(each))]
        points = np.ravel(fans) * _PX
        vertices = np.column_stack([points.real, -points.imag, np.full(len(points), 0.005 * layer)])
        return self._page.scene.add_mesh_simple(
            f"/{name}",
            vertices,
            np.arange(len(points)).reshape(-1, 3),
            color=(scene.PALETTE[colour] * (1 if colour == scene.FLOOR else _DIMMED)).astype(int).tolist(),
            side="double",
            cast_shadow=False,
            receive_shadow=False,
        )


def _corners(box: tee.Box) -> np.ndarray:
    return np.array(plane.corners(box, 0j, 1 + 0j))
