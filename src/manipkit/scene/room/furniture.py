"""Furniture and clutter, built from boxes, cylinders and ellipsoids.

Each builder stands its thing on a `Place`, whose x axis points out of the wall and into the room. No clutter is of a
kind that an instruction can name.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from manipkit.scene.room.dice import Dice
from manipkit.scene.room.materials import (
    CARDBOARD,
    COVER_COLORS,
    DARK_PLASTIC,
    DAYLIGHT,
    FRAMES,
    FURNITURE,
    LEAVES,
    METAL,
    PAPER,
    Material,
)

Triple = tuple[float, float, float]
_BOARD_M = 0.022


class Piece(NamedTuple):
    """One geom of the room."""

    shape: str
    center: Triple
    half_size: Triple
    yaw: float
    pitch: float
    """About the piece's own y axis, after the yaw."""
    material: Material


class Place(NamedTuple):
    """A level frame, and the list to which what is built there is added."""

    pieces: list[Piece]
    origin: Triple = (0.0, 0.0, 0.0)
    yaw: float = 0.0

    def at(self, x: float = 0.0, y: float = 0.0, z: float = 0.0, yaw: float = 0.0) -> "Place":
        """Give the place at a position and a yaw in this one."""
        cos = math.cos(self.yaw)
        sin = math.sin(self.yaw)
        origin_x, origin_y, origin_z = self.origin
        return Place(
            self.pieces, (origin_x + cos * x - sin * y, origin_y + sin * x + cos * y, origin_z + z), self.yaw + yaw
        )

    def add(self, shape: str, center: Triple, half_size: Triple, material: Material, pitch: float = 0.0) -> None:
        """Add a piece around a point of this place."""
        self.pieces.append(Piece(shape, self.at(*center).origin, half_size, self.yaw, pitch, material))

    def box(self, size: Triple, material: Material) -> None:
        """Stand a box of this depth, width and height here."""
        depth, width, height = size
        self.add("box", (0, 0, height / 2), (depth / 2, width / 2, height / 2), material)

    def cylinder(self, radius: float, height: float, material: Material) -> None:
        """Stand a cylinder here."""
        self.add("cylinder", (0, 0, height / 2), (radius, height / 2, 0), material)

    def panel(self, size: Triple, material: Material, shape: str = "box", lean: float = 0.0) -> None:
        """Stand a board of this thickness, width and height here, with its texture on its face. It may lean back."""
        thickness, width, height = size
        center = (-math.sin(lean) * height / 2, 0, math.cos(lean) * height / 2)
        self.add(shape, center, (height / 2, width / 2, thickness / 2), material, math.pi / 2 - lean)


def cover(dice: Dice) -> Material:
    """Draw the material of a book's cover, or the like."""
    return Material(dice.near(dice.any_of(COVER_COLORS), 0.15), specular=0.05)


def sideboard(place: Place, dice: Dice, size: Triple) -> None:
    """Build a desk, open shelves or a cupboard of this depth, width and height, with its back to the place."""
    depth, width, height = size
    material = dice.one_of(FURNITURE)
    middle = place.at(x=depth / 2)
    middle.at(z=height - _BOARD_M).box((depth, width, _BOARD_M), material)
    for side in (-1, 1):
        middle.at(y=side * (width - 3 * _BOARD_M) / 2).box((depth - _BOARD_M, _BOARD_M, height - _BOARD_M), material)

    inner_width = width - 4 * _BOARD_M
    front = dice.one_of(("doors", "shelves", "nothing"))
    if front == "doors":
        for side in (-1, 1):
            door = place.at(depth - _BOARD_M, side * inner_width / 4, 0.05)
            door.panel((_BOARD_M, inner_width / 2 - 0.005, height - 0.08), material)
            door.at(_BOARD_M, -side * (inner_width / 4 - 0.05), 0.7 * height - 0.1).box((0.02, 0.01, 0.11), METAL)
    elif front == "shelves":
        for level in (0.08, 0.5):
            middle.at(z=level * height).box((depth - 2 * _BOARD_M, inner_width, _BOARD_M), material)
            _carton(middle.at(y=dice.around_zero(width / 3), z=level * height + _BOARD_M), dice)


def clutter(place: Place, dice: Dice, depth: float, width: float) -> None:
    """Put a row of things on a surface of this size, whose back is at the place."""
    count = round(width / 0.42)
    unused = list(_CLUTTER)
    for index in range(count):
        build = dice.any_of(unused)
        unused.remove(build)
        y = width * ((index + 0.5) / count - 0.5) + dice.around_zero(0.03)
        build(place.at(depth / 2 + dice.around_zero(0.03), y, yaw=dice.around_zero(0.35)), dice)


def _row_of_books(place: Place, dice: Dice) -> None:
    y = -0.11
    for _ in range(5):
        thickness = dice.any_of((0.02, 0.03, 0.04, 0.06))
        size = (dice.between(0.15, 0.21), thickness - 0.001, dice.any_of((0.19, 0.22, 0.24, 0.29)))
        place.at(y=y + thickness / 2).box(size, cover(dice))
        y += thickness


def _pile_of_books(place: Place, dice: Dice) -> None:
    z = 0.0
    for length in (0.29, 0.24, 0.2):
        thickness = dice.between(0.012, 0.04)
        place.at(z=z, yaw=dice.around_zero(0.25)).box((0.72 * length, length, thickness), cover(dice))
        z += thickness


def _carton(place: Place, dice: Dice) -> None:
    depth = dice.between(0.14, 0.24)
    width = dice.between(0.18, 0.3)
    height = dice.between(0.08, 0.2)
    material = dice.any_of((CARDBOARD, CARDBOARD, cover(dice)))
    place.box((depth, width, height), material)
    place.at(depth / 2 + 0.001, width / 5, height / 3).panel((0, width / 3, height / 2.5), _page(), "plane")


def _laptop(place: Place, dice: Dice) -> None:
    shell = dice.any_of((METAL, DARK_PLASTIC))
    place.box((0.21, 0.31, 0.014), shell)
    place.at(x=-0.025, z=0.014).box((0.11, 0.27, 0.001), DARK_PLASTIC)
    _screen(place.at(x=-0.105, z=0.012), dice, 0.31, 0.2, lean=dice.between(0.15, 0.4))


def _monitor(place: Place, dice: Dice) -> None:
    place.box((0.16, 0.2, 0.01), DARK_PLASTIC)
    place.at(x=-0.03).box((0.025, 0.05, 0.2), DARK_PLASTIC)
    _screen(place.at(z=0.1), dice, 0.42, 0.26, lean=0.05)


def _screen(place: Place, dice: Dice, width: float, height: float, lean: float) -> None:
    place.panel((0.008, width, height), DARK_PLASTIC, lean=lean)
    lit = Material(dice.any_of(COVER_COLORS), dice.any_of(("print", "painting")), 0, emission=0.4)
    picture = dice.any_of((lit, Material((0.08, 0.08, 0.1), specular=0.4)))
    place.at(x=0.003, z=0.012).panel((0, width - 0.02, height - 0.022), picture, "plane", lean)


def _plant(place: Place, dice: Dice) -> None:
    height = dice.between(0.08, 0.13)
    place.cylinder(0.5 * height, height, dice.any_of((PAPER, Material((0.66, 0.42, 0.31)), DARK_PLASTIC)))
    for leaf in range(6):
        half_length = dice.between(0.06, 0.12)
        tilt = 0.15 + 0.11 * leaf
        center = (0.8 * half_length * math.sin(tilt), 0, height + 0.8 * half_length * math.cos(tilt))
        green = LEAVES._replace(color=dice.near(LEAVES.color, 0.25))
        place.at(yaw=2.4 * leaf).add("ellipsoid", center, (0.003, 0.02, half_length), green, tilt)


def _lamp(place: Place, dice: Dice) -> None:
    frame = dice.any_of(FRAMES)
    height = dice.between(0.18, 0.28)
    place.cylinder(0.06, 0.015, frame)
    place.cylinder(0.006, height, frame)
    place.at(z=height).cylinder(dice.between(0.07, 0.1), 0.13, Material((0.92, 0.88, 0.78), emission=0.2))


def _speaker(place: Place, dice: Dice) -> None:
    height = dice.between(0.16, 0.22)
    place.box((0.13, 0.11, height), dice.any_of((DARK_PLASTIC, dice.any_of(FURNITURE))))
    for radius, z in ((0.04, 0.06), (0.018, height - 0.035)):
        place.add("cylinder", (0.065, 0, z), (radius, 0.002, 0), Material((0.08, 0.08, 0.08)), math.pi / 2)


_CLUTTER: tuple[Callable[[Place, Dice], None], ...] = (
    _row_of_books,
    _pile_of_books,
    _carton,
    _laptop,
    _monitor,
    _plant,
    _lamp,
    _speaker,
)


def _page() -> Material:
    return PAPER._replace(texture="print", period_m=0)


def sheet_of_paper(place: Place) -> None:
    """Lay a printed sheet of A5 here."""
    place.add("plane", (0, 0, 0.0002), (0.105, 0.074, 0), _page())


def picture(place: Place, dice: Dice) -> None:
    """Hang a framed picture, with the middle of its lower edge at the place."""
    width = dice.between(0.3, 0.7)
    height = dice.between(0.3, 0.55)
    place.at(x=0.01).panel((0.02, width, height), dice.any_of(FRAMES))
    painting = Material(dice.near(dice.any_of(COVER_COLORS[:4]), 0.3), "painting", dice.between(0.5, 0.9), emission=0.3)
    place.at(x=0.021, z=0.02).panel((0, width - 0.04, height - 0.04), painting, "plane")


def window(place: Place, dice: Dice) -> None:
    """Put in a window of two panes, with the middle of its lower edge at the place. It is flat, so it hides nothing."""
    width = dice.between(0.9, 1.5)
    place.at(x=0.002).panel((0, width, 1.2), FURNITURE[0], "plane")
    for side in (-1, 1):
        place.at(0.004, side * (width / 4 - 0.012), 0.05).panel((0, width / 2 - 0.075, 1.1), DAYLIGHT, "plane")
