"""The kinds that an `Item` can take: their words, their proportions, and the geoms that they are made of.

A kind fills a box of a length (x), a width (y) and a height (z), whose centre is the origin.
"""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from manipkit.geometry import poses

Rgba = tuple[float, float, float, float]
Span = tuple[float, float]

FLOOR_THICKNESS_M = 0.005
"""The thickness of a container's floor, and of its walls."""

_STEEL: Rgba = (0.74, 0.75, 0.78, 1.0)
_DARK_STEEL: Rgba = (0.3, 0.3, 0.33, 1.0)
_PAPER: Rgba = (0.9, 0.87, 0.78, 1.0)
_COFFEE: Rgba = (0.2, 0.11, 0.06, 1.0)
_UNSEEN: Rgba = (0.0, 0.0, 0.0, 0.0)

_SQRT_HALF = math.sqrt(0.5)
_ALONG_Z = (1.0, 0.0, 0.0, 0.0)
_ALONG_X = (_SQRT_HALF, 0.0, _SQRT_HALF, 0.0)
_PAINT_M = 0.0001  # A detail stands this far out from the surface that it lies on, so that it is drawn.
_WALL_GAP_M = 0.0005  # A wall starts this far above the table, so that a container rests on its floor alone.
_FOOT_HEIGHT_M = 0.001  # An object at rest sinks less than this into the table.
_WALL_SEGMENTS = 16


class Geom(NamedTuple):
    """One geom of a kind. `type`, `size`, `pos` and `quat` have MuJoCo's meanings."""

    type: str
    size: tuple[float, float, float]
    pos: tuple[float, float, float] = (0.0, 0.0, 0.0)
    quat: tuple[float, ...] = _ALONG_Z
    is_solid: bool = True
    """Whether the geom collides. Otherwise it is only drawn."""
    rgba: Rgba | None = None
    """The geom's own colour, or None for the item's."""


class Outline(enum.Enum):
    """The simple solid that stands for a kind in tests of height and overlap."""

    BOX = enum.auto()
    CYLINDER = enum.auto()
    """Upright, and drawn out along x if the kind is longer than it is wide."""
    SPHERE = enum.auto()


@dataclass(frozen=True)
class Kind:
    """A shape that an item can take. Its spans of size are in hand widths, which `items.hand_width` defines."""

    nouns: tuple[str, ...]
    """The kind's name, and then its synonyms."""
    geoms: Callable[[float, float, float], list[Geom]]
    """A function from the length, width and height to the geoms, whose sizes and positions must be linear in those.
    The first geom hides the geoms that only other kinds use."""
    outline: Outline
    width: Span
    height: Span | None = None
    """None for a kind that is as high as it is wide."""
    elongation: Span = (1.0, 1.0)
    """The length divided by the width."""
    density_kg_m3: float = 700.0
    """The mass divided by the volume of the box around the kind."""
    closing_axes: str = "xyz"
    """The axes along which fingers may close on the kind."""
    has_handle: bool = False
    """Whether a handle on the +x side takes up what the length has more than the width."""
    looks_like: str | None = None
    """Another kind whose name could be taken to mean this one. The two never have the same colour in one episode."""
    held_out_colors: tuple[str, ...] = ()
    """The colours that the kind has only in evaluation."""
    preposition: str | None = None
    """Whether things lie "in" or "on" a container. Other kinds have None."""

    @property
    def name(self) -> str:
        """The word by which a task asks for the kind."""
        return self.nouns[0]

    @property
    def family(self) -> str:
        """The name that this kind shares with those that it could be mistaken for."""
        return self.looks_like or self.name


def _upright(radius: float, bottom: float, top: float, x: float = 0.0) -> Geom:
    return Geom("cylinder", (radius, (top - bottom) / 2, 0.0), (x, 0.0, (top + bottom) / 2))


def _lengthwise(radius: float, start: float, end: float) -> Geom:
    return Geom("cylinder", (radius, (end - start) / 2, 0.0), ((start + end) / 2, 0.0, 0.0), _ALONG_X)


def _on_foot(radius: float, bottom: float, top: float, x: float = 0.0) -> list[Geom]:
    """Give an upright cylinder on a low, square foot. On its own face, it would tremble and be slower to collide."""
    half_side = 0.7 * radius
    foot = Geom("box", (half_side, half_side, _FOOT_HEIGHT_M), (x, 0.0, bottom + _FOOT_HEIGHT_M))
    return [_upright(radius, bottom + _FOOT_HEIGHT_M, top, x), foot]


def _drawn(geom: Geom, rgba: Rgba | None = None) -> Geom:
    return geom._replace(is_solid=False, rgba=rgba)


def _block(length: float, width: float, height: float) -> list[Geom]:
    return [Geom("box", (length / 2, width / 2, height / 2))]


def _ball(length: float, width: float, height: float) -> list[Geom]:
    return [Geom("sphere", (width / 2, 0.0, 0.0))]


def _can(length: float, width: float, height: float) -> list[Geom]:
    radius = width / 2
    top = height / 2
    body = _on_foot(radius, -top, top)
    lid = _upright(0.78 * radius, 0.86 * top, top + _PAINT_M)
    tab = _upright(0.24 * radius, 0.9 * top, top + 2 * _PAINT_M, x=0.35 * radius)
    return [*body, _drawn(lid, _STEEL), _drawn(tab, _DARK_STEEL)]


def _bottle(length: float, width: float, height: float) -> list[Geom]:
    radius = width / 2
    top = height / 2
    shoulder_z = 0.36 * top
    body = _on_foot(radius, -top, shoulder_z)
    shoulder = Geom("ellipsoid", (radius, radius, 0.32 * top), (0.0, 0.0, shoulder_z))
    neck = _upright(0.38 * radius, shoulder_z, top)
    cap = _upright(0.45 * radius, 0.82 * top, top + _PAINT_M)
    label = _upright(radius + _PAINT_M, -0.4 * top, -0.05 * top)
    return [*body, neck, _drawn(shoulder), _drawn(cap, _STEEL), _drawn(label, _PAPER)]


def _mug(length: float, width: float, height: float) -> list[Geom]:
    """A full mug is a solid cylinder, which is far cheaper to collide than a wall."""
    radius = width / 2
    top = height / 2
    axis_x = radius - length / 2
    body = _on_foot(radius, -top, top, axis_x)
    coffee = _upright(0.82 * radius, 0.0, top + _PAINT_M, axis_x)

    thickness = 0.075 * width
    half_span = 0.52 * top
    inner_x = axis_x + 0.9 * radius
    outer_x = length / 2 - thickness
    handle = [Geom("capsule", (thickness, half_span, 0.0), (outer_x, 0.0, 0.0))]
    for z in (-half_span, half_span):
        position = ((inner_x + outer_x) / 2, 0.0, z)
        handle.append(_drawn(Geom("capsule", (thickness, (outer_x - inner_x) / 2, 0.0), position, _ALONG_X)))
    return [*body, _drawn(coffee, _COFFEE), *handle]


def _pen(length: float, width: float, height: float) -> list[Geom]:
    """A pen collides as a square bar, so that it lies still, as one with a clip does."""
    radius = width / 2
    end = length / 2
    bar = Geom("box", (end, radius, height / 2), rgba=_UNSEEN)
    barrel = _lengthwise(0.85 * radius, -0.4 * end, 0.6 * end)
    cap = _lengthwise(radius, -end, -0.35 * end)
    cone = Geom("ellipsoid", (0.32 * end, 0.8 * radius, 0.8 * radius), (0.6 * end, 0.0, 0.0))
    nib = _lengthwise(0.2 * radius, 0.8 * end, end)
    clip = Geom("capsule", (0.22 * radius, 0.36 * end, 0.0), (-0.52 * end, 0.0, 0.85 * radius), _ALONG_X)
    return [_drawn(barrel), bar, _drawn(cap), _drawn(cone, _STEEL), _drawn(nib, _DARK_STEEL), _drawn(clip, _STEEL)]


def _spool(length: float, width: float, height: float) -> list[Geom]:
    radius = width / 2
    top = height / 2
    hull = [geom._replace(rgba=_UNSEEN) for geom in _on_foot(radius, -top, top)]
    thread = _upright(0.84 * radius, -0.8 * top, 0.8 * top)
    flanges = [_upright(radius, -top, -0.8 * top), _upright(radius, 0.8 * top, top)]
    hole = _upright(0.25 * radius, 0.8 * top, top + _PAINT_M)
    return [*hull, _drawn(thread), *(_drawn(flange) for flange in flanges), _drawn(hole, _DARK_STEEL)]


def _book(length: float, width: float, height: float) -> list[Geom]:
    cover = Geom("box", (length / 2, width / 2, height / 2))
    pages = Geom("box", (length / 2 + _PAINT_M, 0.46 * width, 0.36 * height), (0.0, -0.04 * width - _PAINT_M, 0.0))
    title = Geom("box", (0.07 * length, 0.3 * width, 0.1 * height), (0.2 * length, 0.0, 0.4 * height + _PAINT_M))
    return [cover, _drawn(pages, _PAPER), _drawn(title, _PAPER)]


def _dish(radius: float, height: float, lean_rad: float) -> list[Geom]:
    """MuJoCo collides only convex shapes, so the wall is a ring of flat boxes, which lean outwards."""
    half_thickness = FLOOR_THICKNESS_M / 2
    half_step = math.pi / _WALL_SEGMENTS
    # These four give the ends of a line up the middle of a segment.
    top_z = height / 2 - half_thickness * math.sin(lean_rad)
    bottom_z = _WALL_GAP_M - top_z
    top_radius = radius * math.cos(half_step) - half_thickness * math.cos(lean_rad)
    bottom_radius = top_radius - (top_z - bottom_z) * math.tan(lean_rad)

    geoms = [_upright(bottom_radius / math.cos(half_step), -height / 2, FLOOR_THICKNESS_M - height / 2)]
    size = (half_thickness, radius * math.sin(half_step), (top_z - bottom_z) / 2 / math.cos(lean_rad))
    middle_radius = (top_radius + bottom_radius) / 2
    for segment in range(_WALL_SEGMENTS):
        angle = 2 * half_step * segment
        position = (middle_radius * math.cos(angle), middle_radius * math.sin(angle), (top_z + bottom_z) / 2)
        orientation = poses.compose(poses.from_yaw(angle), poses.from_rotvec([0, lean_rad, 0]))
        geoms.append(Geom("box", size, position, tuple(orientation)))
    return geoms


def _bowl(length: float, width: float, height: float) -> list[Geom]:
    return _dish(width / 2, height, lean_rad=0.45)


def _plate(length: float, width: float, height: float) -> list[Geom]:
    return _dish(width / 2, height, lean_rad=1.0)


def _open_box(length: float, width: float, height: float) -> list[Geom]:
    half_thickness = FLOOR_THICKNESS_M / 2
    wall_x = length / 2 - half_thickness
    wall_y = width / 2 - half_thickness
    wall_z = _WALL_GAP_M / 2
    half_height = height / 2 - wall_z
    geoms = [Geom("box", (wall_x, wall_y, half_thickness), (0.0, 0.0, half_thickness - height / 2))]
    for side in (-1, 1):
        geoms.append(Geom("box", (half_thickness, width / 2, half_height), (side * wall_x, 0.0, wall_z)))
        geoms.append(Geom("box", (length / 2, half_thickness, half_height), (0.0, side * wall_y, wall_z)))
    return geoms


_KINDS = (
    Kind(("cube", "cubic block"), _block, Outline.BOX, width=(0.42, 0.56), held_out_colors=("purple", "white")),
    Kind(
        ("block", "brick"),
        _block,
        Outline.BOX,
        width=(0.4, 0.5),
        height=(0.34, 0.44),
        elongation=(1.6, 1.9),
        closing_axes="yz",
        looks_like="cube",
        held_out_colors=("purple", "white"),
    ),
    Kind(
        ("ball", "sphere"),
        _ball,
        Outline.SPHERE,
        width=(0.45, 0.58),
        density_kg_m3=400,
        held_out_colors=("green", "pink"),
    ),
    Kind(
        ("can", "tin"),
        _can,
        Outline.CYLINDER,
        width=(0.46, 0.56),
        height=(0.7, 0.84),
        density_kg_m3=600,
        closing_axes="xy",
        held_out_colors=("yellow", "black"),
    ),
    Kind(
        ("bottle", "flask"),
        _bottle,
        Outline.CYLINDER,
        width=(0.42, 0.5),
        height=(0.95, 1.05),
        density_kg_m3=500,
        closing_axes="xy",
        held_out_colors=("red", "orange"),
    ),
    Kind(
        ("mug", "cup"),
        _mug,
        Outline.CYLINDER,
        width=(0.5, 0.58),
        height=(0.54, 0.66),
        elongation=(1.38, 1.44),
        density_kg_m3=500,
        closing_axes="yz",
        has_handle=True,
        held_out_colors=("blue", "yellow"),
    ),
    Kind(
        ("pen", "marker pen"),
        _pen,
        Outline.BOX,
        width=(0.21, 0.24),
        elongation=(4.9, 5.2),
        closing_axes="yz",
        held_out_colors=("orange", "green"),
    ),
    Kind(
        ("spool", "reel"),
        _spool,
        Outline.CYLINDER,
        width=(0.46, 0.56),
        height=(0.5, 0.62),
        density_kg_m3=400,
        closing_axes="xy",
        held_out_colors=("pink", "blue"),
    ),
    Kind(
        ("book", "notebook"),
        _book,
        Outline.BOX,
        width=(0.5, 0.58),
        height=(0.24, 0.3),
        elongation=(1.35, 1.5),
        closing_axes="yz",
        held_out_colors=("black", "red"),
    ),
    Kind(
        ("bowl",), _bowl, Outline.CYLINDER, width=(1.95, 2.15), height=(0.46, 0.54), density_kg_m3=300, preposition="in"
    ),
    Kind(
        ("plate", "saucer"),
        _plate,
        Outline.CYLINDER,
        width=(2.05, 2.25),
        height=(0.26, 0.29),
        density_kg_m3=500,
        preposition="on",
    ),
    Kind(
        ("bin", "crate"),
        _open_box,
        Outline.BOX,
        width=(1.6, 1.7),
        height=(0.5, 0.56),
        elongation=(1.0, 1.1),
        density_kg_m3=300,
        preposition="in",
    ),
    Kind(
        ("tray",),
        _open_box,
        Outline.BOX,
        width=(1.55, 1.65),
        height=(0.26, 0.29),
        elongation=(1.15, 1.25),
        density_kg_m3=500,
        preposition="on",
    ),
)

KINDS = {kind.name: kind for kind in _KINDS}
"""Every kind, by name."""
GRASPABLE = tuple(name for name, kind in KINDS.items() if kind.preposition is None)
"""The names of the kinds that fit between a gripper's fingers."""
LOW_KINDS = ("cube", "block", "ball", "pen", "spool", "book")
"""The kinds of item that a palm passes over while the fingers work a prop."""
COMPACT = ("cube", "ball", "can", "spool")
"""The names of the kinds of which several fit into one container."""
CONTAINERS = tuple(name for name in KINDS if name not in GRASPABLE)
"""The names of the kinds that have room for any graspable kind."""
