"""Puts the room into a scene's MJCF, and gives each episode's images their own room.

The model has a fixed pool of geoms of each shape. An episode's layout takes as many as it needs, and hides the rest.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import mujoco
import numpy as np

from manipkit.render.spatial.records import NOTHING
from manipkit.render.spatial.scene import read_geoms, read_lights
from manipkit.robots.robot import Robot
from manipkit.runtime.buffers import as_bytes, join_records
from manipkit.scene.appearance import USUAL_APPEARANCE, AppearanceRanges
from manipkit.scene.arena import FLOOR_GEOM, ROOM_GROUP, ROOM_PREFIX, TABLE_BODY, TABLE_GEOM
from manipkit.scene.room.furniture import Piece
from manipkit.scene.room.layout import Layout, draw_layout
from manipkit.scene.room.materials import Material
from manipkit.scene.shapes import add_element
from manipkit.sensors.vision import CameraScene
from manipkit.sim.mujoco.physics import ModelParameters

_POOL = {"plane": 26, "box": 38, "cylinder": 11, "ellipsoid": 12}
_POOL_ON_TABLE = {"plane": 1, "box": 1}
_HIDDEN = Material((0.0, 0.0, 0.0))
_SPARE_HALF_SIZE = (0.001, 0.001, 0.001)
_LAMP_ATTENUATION = (0.4, 0.0, 0.3)
CACHED_ROOMS = 4096


class _Dressing(NamedTuple):
    """One episode's room, as the renderer takes it."""

    geoms: np.ndarray
    lights: np.ndarray
    gains: np.ndarray


def add_room(root: ElementTree.Element, robot: Robot) -> None:
    """Add the nominal room to the arena's MJCF, with its lights and materials in place of the arena's."""
    layout = draw_layout(robot, USUAL_APPEARANCE, seed=0, scale=0, camera_count=0)
    (worldbody,) = root.iterfind("worldbody")
    (table,) = worldbody.iterfind(f"body[@name='{TABLE_BODY}']")
    for number, (parent, piece, is_used) in enumerate(_pooled(layout, worldbody, table)):
        add_element(
            parent,
            "geom",
            **{"class": "scenery"},
            name=f"{ROOM_PREFIX}{number}",
            type=piece.shape,
            pos=np.round(piece.center, 6),
            quat=np.round(_orientation(piece), 6),
            size=np.round(np.maximum(piece.half_size, 1e-6), 6),
            rgba=(*piece.material.color, float(is_used)),
            group=ROOM_GROUP,
        )
    for name, material in (("floor", layout.floor), ("table", layout.table_top)):
        (element,) = root.iterfind(f"asset/material[@name='{name}']")
        repeats = 2 / material.period_m
        element.attrib |= {"texture": material.texture, "texrepeat": f"{repeats} {repeats}"}
        element.set("rgba", "{} {} {} 1".format(*material.color))

    lighting = layout.lighting
    (headlight,) = root.iterfind("visual/headlight")
    headlight.set("active", "0")
    (key,) = table.iterfind("light")
    table.remove(key)
    key_colors = {"diffuse": lighting.key, "ambient": lighting.ambient, "specular": (0.55, 0.55, 0.55)}
    add_element(table, "light", name="key", mode="track", type="directional", dir=lighting.key_direction, **key_colors)
    no_shadows = {"castshadow": "false", "specular": (0, 0, 0)}
    lamp = {"pos": lighting.lamp_position, "diffuse": lighting.lamp, "attenuation": _LAMP_ATTENUATION}
    add_element(worldbody, "light", name="lamp", type="point", **lamp, **no_shadows)
    fill = {"dir": lighting.fill_direction, "diffuse": lighting.fill}
    add_element(worldbody, "light", name="fill", type="directional", **fill, **no_shadows)


class Room:
    """The rooms of one compiled scene. Each follows from a seed, and is worked out only if it is drawn."""

    def __init__(self, model: mujoco.MjModel, robot: Robot, ranges: AppearanceRanges, cameras: Sequence[str]) -> None:
        """Take the model that `add_room` went into, and the names of the cameras whose exposure varies."""
        self._robot = robot
        self._ranges = ranges
        self._cameras = cameras
        self._texture_ids = {model.texture(index).name: index for index in range(model.ntex)} | {"": NOTHING}

        piece_count = sum(_POOL.values()) + sum(_POOL_ON_TABLE.values())
        self._piece_ids = [model.geom(f"{ROOM_PREFIX}{number}").id for number in range(piece_count)]
        self._leg_ids = [geom for geom in range(model.ngeom) if model.geom(geom).name.startswith("table_leg")]
        ids = [*self._piece_ids, model.geom(TABLE_GEOM).id, model.geom(FLOOR_GEOM).id, *self._leg_ids]
        geoms = read_geoms(model)
        self._slots = np.searchsorted(geoms["id"], ids)
        self._nominal_geoms = geoms[self._slots]
        self._nominal_lights = read_lights(model)
        self._dressing = functools.lru_cache(CACHED_ROOMS)(self._make_dressing)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_dressing"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _dressing=functools.lru_cache(CACHED_ROOMS)(self._make_dressing))

    def apply(self, seeds: np.ndarray, scales: np.ndarray, visual_state: CameraScene) -> None:
        """Give each world of a visual state the room of its seed and scale."""
        keys = list(zip(seeds.tolist(), scales.tolist(), strict=True))
        dressings = [self._dressing(*key) for key in (keys[:1] if len(set(keys)) == 1 else keys)]
        as_bytes(visual_state.geoms)[:, self._slots] = [dressing.geoms for dressing in dressings]
        as_bytes(visual_state.lights)[:, : len(self._nominal_lights)] = [dressing.lights for dressing in dressings]
        gains = np.array([dressing.gains for dressing in dressings])
        for index, name in enumerate(self._cameras):
            visual_state.camera_gains[name] = np.broadcast_to(gains[:, index], (len(keys), 3))

    def parameters(self, seed: int, scale: float) -> ModelParameters:
        """Give the shapes and colours of one episode's room as values of the model, for a batch of one world."""
        pieces = self._dressing(seed, scale).geoms.view(self._nominal_geoms.dtype)[: len(self._piece_ids)]
        ids = tuple(self._piece_ids)
        return {(f"geom_{field}", (ids,)): pieces[field][None] for field in ("pos", "quat", "size", "rgba")}

    def _make_dressing(self, seed: int, scale: float) -> _Dressing:
        layout = draw_layout(self._robot, self._ranges, seed, scale, len(self._cameras))
        _, pieces, are_used = zip(*_pooled(layout, None, None), strict=True)
        geoms = join_records(self._nominal_geoms)
        pooled = geoms[: len(pieces)]
        pooled["pos"] = [piece.center for piece in pieces]
        pooled["quat"] = [_orientation(piece) for piece in pieces]
        pooled["size"] = [piece.half_size for piece in pieces]
        pooled["rgba"][:, 3] = are_used

        legs = [layout.table_legs] * len(self._leg_ids)
        materials = [*(piece.material for piece in pieces), layout.table_top, layout.floor, *legs]
        colors, textures, periods, geoms["specular"], geoms["shininess"], geoms["emission"] = zip(
            *materials, strict=True
        )
        geoms["rgba"][:, :3] = colors
        geoms["texture"] = [self._texture_ids[name] for name in textures]
        # A texture with no period is stretched once over its geom.
        geoms["texuniform"] = np.greater(periods, 0)
        geoms["texrepeat"] = np.array([2 / period if period else 1 for period in periods])[:, None]

        lighting = layout.lighting
        lights = join_records(self._nominal_lights)
        key, lamp, fill = lights[:3]
        key["dir"] = lighting.key_direction
        key["ambient"] = lighting.ambient
        key["softness"] = lighting.softness
        lamp["pos"] = lighting.lamp_position
        fill["dir"] = lighting.fill_direction
        lights["diffuse"][:3] = (lighting.key, lighting.lamp, lighting.fill)
        return _Dressing(as_bytes(geoms), as_bytes(lights), np.reshape(layout.gains, (-1, 3)))


def _pooled(layout: Layout, world: object, table: object) -> Iterator[tuple[Any, Piece, bool]]:
    """Yield, for each geom of the pool in order, its parent, its piece, and whether the layout uses it."""
    for parent, pool, pieces in ((world, _POOL, layout.pieces), (table, _POOL_ON_TABLE, layout.on_table)):
        for shape, count in pool.items():
            used = [piece for piece in pieces if piece.shape == shape][:count]
            spare = Piece(shape, (0.0, 0.0, -1.0), _SPARE_HALF_SIZE, 0.1, 0.0, _HIDDEN)
            yield from ((parent, piece, True) for piece in used)
            yield from [(parent, spare, False)] * (count - len(used))


def _orientation(piece: Piece) -> tuple[float, float, float, float]:
    """Give the wxyz quaternion of a yaw, and then a pitch."""
    cos_yaw = math.cos(piece.yaw / 2)
    sin_yaw = math.sin(piece.yaw / 2)
    cos_pitch = math.cos(piece.pitch / 2)
    sin_pitch = math.sin(piece.pitch / 2)
    return cos_yaw * cos_pitch, -sin_yaw * sin_pitch, cos_yaw * sin_pitch, sin_yaw * cos_pitch
