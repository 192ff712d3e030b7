"""A serving tray with a handle at each end, for two arms to carry."""

from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import ArrayLike

from manipkit.geometry import poses
from manipkit.robots.robot import POINTING_DOWN
from manipkit.runtime.errors import UsageError
from manipkit.scene.bodies import Body, Mjcf
from manipkit.scene.objects import Bounds, Object
from manipkit.scene.shapes import add_element, check_lengths, contact_attributes

_WOOD_RGBA = (0.72, 0.52, 0.3, 1.0)
_HANDLE_RGBA = (0.3, 0.3, 0.33, 1.0)
_THICKNESS_M = 0.004
_WALL_GAP_M = 0.001  # The walls start this far above the table, so that the tray rests on its floor alone.
# These are shares of the opening of the gripper that the tray is made for.
_RIM_HEIGHT_SHARE = 0.4
_FINGER_GAP_SHARE = 0.42
_BAR_THICKNESS_SHARE = 0.28
_BAR_LENGTH_SHARE = 0.9


class ServingTray(Body):
    """A shallow box with a loop handle on its +y side and on its -y side. Its origin is the centre of its bounds."""

    is_free = True
    is_graspable = True

    def __init__(
        self, span: float, depth: float, *, opening: float = 0.06, mass: float = 0.08, name: str | None = None
    ) -> None:
        """Take the tray's sizes, in metres.

        Args:
            span: The distance along y between the middles of the handles' bars.
            depth: The extent along x.
            opening: How wide the grippers open that are to carry the tray. The rim and the handles are sized to that.
            mass: The mass of the empty tray, in kilograms.
            name: The name in the model and in observations.
        """
        super().__init__("tray", name)
        check_lengths("tray", span=span, depth=depth, opening=opening)
        if not mass > 0:
            raise UsageError(f"A tray needs a mass above 0, and not {mass}.")
        self._mass = mass
        self._bar_half_size = opening * np.array([_BAR_LENGTH_SHARE, _BAR_THICKNESS_SHARE, _BAR_THICKNESS_SHARE]) / 2
        half_width = span / 2 - self._bar_half_size[1] - _FINGER_GAP_SHARE * opening
        self._box_half_size = np.array([depth / 2, half_width, _RIM_HEIGHT_SHARE * opening / 2])
        self._bar_center = np.array([0.0, span / 2, self._box_half_size[2] - self._bar_half_size[2]])
        if half_width < opening / 2 or depth < opening:
            raise UsageError(f"A tray of span {span} m and depth {depth} m has no room inside. Make it larger.")

    @property
    def floor_half_size(self) -> np.ndarray:
        """Half of the (2,) extent of the floor within the walls, along x and y, in metres."""
        return self._box_half_size[:2] - _THICKNESS_M

    def handle(self, side: int) -> "Handle":
        """Give the handle on the +y side for 1, or on the -y side for -1."""
        if side not in (1, -1):
            raise UsageError(f"A tray's handle is on the side 1 or -1, and not {side!r}.")
        return Handle(self, self._bar_center * (1, side, 1), self._bar_half_size)

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box around the tray without its handles, so that `inside` means within the walls."""
        return Bounds(np.zeros(3), self._box_half_size)

    def radius(self, state: np.ndarray) -> np.ndarray:
        """Give the radius of a circle around the tray with its handles, in metres."""
        handle_corner = (self._bar_center + self._bar_half_size)[:2]
        return np.maximum(super().radius(state), np.linalg.norm(handle_corner))

    def floor_height(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) height of the lowest point of the top of the tray's floor."""
        return self.bottom(state) + _THICKNESS_M

    def mjcf(self) -> Mjcf:
        """Write the tray's body, resting on the table."""
        root = ElementTree.Element("mujoco")
        worldbody = ElementTree.SubElement(root, "worldbody")
        body = add_element(worldbody, "body", name=self.name, pos=(0, 0, self._box_half_size[2]))
        add_element(body, "freejoint", name=self.name)
        boxes = self._boxes()
        volumes = np.array([np.prod(box["size"]) for box in boxes])
        for number, (box, share) in enumerate(zip(boxes, volumes / volumes.sum(), strict=True)):
            physics = contact_attributes(1.0) | {"mass": round(self._mass * share, 6)}
            add_element(body, "geom", name=f"{self.name}/{number}", type="box", **box, **physics)
        return Mjcf(root, {})

    def _boxes(self) -> list[dict[str, Any]]:
        """Give the floor, and on each side two walls and a handle, which is a bar between two struts."""
        half_x, half_y, half_z = self._box_half_size
        floor_x, floor_y = self.floor_half_size
        half_thickness = _THICKNESS_M / 2
        wall_z = _WALL_GAP_M / 2
        _, bar_y, bar_z = self._bar_center
        bar_half_x, _, bar_half_z = self._bar_half_size
        strut_size = (half_thickness, (bar_y - half_y) / 2, bar_half_z)

        boxes = [_box((0, 0, half_thickness - half_z), (floor_x, floor_y, half_thickness), _WOOD_RGBA)]
        for side in (1, -1):
            long_wall = (side * (half_x - half_thickness), 0, wall_z)
            boxes.append(_box(long_wall, (half_thickness, half_y, half_z - wall_z), _WOOD_RGBA))
            end_wall = (0, side * (half_y - half_thickness), wall_z)
            boxes.append(_box(end_wall, (floor_x, half_thickness, half_z - wall_z), _WOOD_RGBA))
            boxes.append(_box((0, side * bar_y, bar_z), self._bar_half_size, _HANDLE_RGBA))
            for end in (1, -1):
                strut = (end * (bar_half_x - half_thickness), side * (bar_y + half_y) / 2, bar_z)
                boxes.append(_box(strut, strut_size, _HANDLE_RGBA))
        return boxes


class Handle(Object):
    """The bar of a tray's handle, which skills can take as an object of its own. It has the tray's axes."""

    def __init__(self, tray: ServingTray, center: np.ndarray, half_size: np.ndarray) -> None:
        self.name = f"{tray.name}_handle"
        self._tray = tray
        self._center = center
        self._half_size = half_size

    def pose(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) pose of the bar's centre."""
        tray_pose = self._tray.pose(state)
        return poses.pose(poses.from_frame(tray_pose, self._center), tray_pose[..., 3:])

    def grasp_pose(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 7) pose of a hand that holds the bar from above, with any fixed finger inside the loop."""
        turn = 0.0 if self._center[1] < 0 else np.pi
        return poses.from_frame(
            self.pose(state), poses.pose(np.zeros(3), poses.compose(poses.from_yaw(turn), POINTING_DOWN))
        )

    def twist(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 6) linear velocity of the bar's centre, and the tray's angular velocity."""
        spin = self._tray.angular_velocity(state)
        swing = poses.rotate(self._tray.orientation(state), np.cross(spin, self._center))
        return np.concatenate([self._tray.velocity(state) + swing, spin], axis=-1)

    def bounds(self, state: np.ndarray) -> Bounds:
        """Give the box that the bar fills."""
        return Bounds(np.zeros(3), self._half_size)

    def radius(self, state: np.ndarray) -> np.ndarray:
        """Give half of the diagonal of the bar's footprint, in metres."""
        return np.linalg.norm(self._half_size[:2], axis=-1)

    def floor_height(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds,) height of the bar's lowest point."""
        return self.bottom(state)

    def pad_forces(self, state: np.ndarray, arm_name: str) -> np.ndarray:
        """Give the (worlds, 2) forces between one arm's pads and the tray, on whichever part of it they press."""
        return self._tray.pad_forces(state, arm_name)

    def description(self, setup: np.ndarray) -> str:
        """Give the words for the handle."""
        return f"handle of the {self._tray.description(setup)}"

    def place(self, setup: np.ndarray, position: ArrayLike, yaw: float | None = None) -> None:
        """Refuse, since a handle goes where its tray goes."""
        raise UsageError("A handle cannot be placed by itself. Place its tray.")


def _box(center: ArrayLike, half_size: ArrayLike, rgba: tuple[float, ...]) -> dict[str, Any]:
    return {"pos": np.asarray(center).round(6), "size": np.asarray(half_size).round(6), "rgba": rgba}
