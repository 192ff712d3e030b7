"""Puts objects in random places on the table."""

import math
from collections.abc import Sequence

import numpy as np

from manipkit.geometry import poses
from manipkit.robots.robot import Region
from manipkit.runtime.errors import UsageError
from manipkit.scene.bodies import Body
from manipkit.scene.choice import Choice
from manipkit.scene.objects import Object

_CANDIDATES = 32
_ATTEMPTS = 100


def scatter(
    setup: np.ndarray,
    objects: Sequence[Object],
    region: Region,
    rng: np.random.Generator,
    gap: float = 0.03,
    max_yaw: float = math.pi,
    avoid: Sequence[Object] = (),
) -> None:
    """Put objects on the table at random, without overlaps, in one episode's set-up.

    A `dr_scale` below 1 draws the objects towards one fixed layout, so that the curriculum starts easy.

    Args:
        setup: The set-up, which is changed.
        objects: The objects to place. Give the largest first.
        region: Where their origins may lie, relative to the robot's base. `robot.workspace` is such a region.
        rng: The episode's random generator.
        gap: The least distance between two objects' outlines, in metres, which leaves room for the fingers.
        max_yaw: Each object is turned about the vertical by up to this many radians either way.
        avoid: Objects that are placed already, from which these keep the same gap.

    Raises:
        UsageError: The objects do not fit into the region.
    """
    if isinstance(objects, Object) or isinstance(avoid, Object):
        raise UsageError("scatter takes a list of objects, even if there is only one.")
    if not isinstance(region, Region) or any(low > high for low, high in region):
        raise UsageError(f"scatter takes a Region(x=(low, high), y=(low, high)), and not {region!r:.80}.")
    if not objects:
        return
    scale = float(setup["dr_scale"]) if "dr_scale" in (setup.dtype.names or ()) else 1.0
    base_pose = setup["mocap"][_body_of(objects[0], setup).scene_model.mount_mocap]
    radii = [float(thing.radius(setup)) + gap / 2 for thing in objects]
    obstacles = [
        (poses.to_frame(base_pose, thing.position(setup))[:2], float(thing.radius(setup)) + gap / 2) for thing in avoid
    ]

    nominal = _draw_layout(radii, obstacles, region, np.random.default_rng(0)) if scale < 1 else None
    layout = _draw_layout(radii, obstacles, region, rng, nominal, scale)
    yaws = scale * rng.uniform(-max_yaw, max_yaw, len(objects))
    for thing, (x, y), yaw in zip(objects, layout, yaws, strict=True):
        thing.place(setup, poses.from_frame(base_pose, (x, y, 0.0))[:2], yaw)


def _draw_layout(
    radii: list[float],
    obstacles: list[tuple[np.ndarray, float]],
    region: Region,
    rng: np.random.Generator,
    nominal: list[np.ndarray] | None = None,
    scale: float = 1.0,
) -> list[np.ndarray]:
    """Give a centre in the base frame for each circle, by placing them in turn and starting again at a dead end."""
    low, high = np.transpose([region.x, region.y])
    for _ in range(_ATTEMPTS):
        circles = list(obstacles)
        for index, radius in enumerate(radii):
            candidates = rng.uniform(low, high, (_CANDIDATES, 2))
            if nominal is not None:
                candidates = nominal[index] + scale * (candidates - nominal[index])
            is_clear = np.ones(_CANDIDATES, bool)
            for center, other_radius in circles:
                is_clear &= np.linalg.norm(candidates - center, axis=1) >= radius + other_radius
            if not is_clear.any():
                break
            circles.append((candidates[is_clear.argmax()], radius))
        else:
            return [center for center, _ in circles[len(obstacles) :]]
    raise UsageError(
        f"The {len(radii)} objects do not fit into {region}. Give a larger region, a smaller gap, or fewer objects."
    )


def _body_of(thing: Object, setup: np.ndarray) -> Body:
    while isinstance(thing, Choice):
        thing = thing.chosen(setup)
    assert isinstance(thing, Body)
    return thing
