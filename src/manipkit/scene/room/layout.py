"""Draws one episode's room from a seed."""

import math
from typing import NamedTuple

from manipkit.robots.robot import Robot
from manipkit.robots.table import TABLE_CENTER_M, TABLE_HALF_SIZE_M, TABLE_HEIGHT_M
from manipkit.scene.appearance import USUAL_APPEARANCE, AppearanceRanges
from manipkit.scene.room import furniture
from manipkit.scene.room.dice import Color, Dice
from manipkit.scene.room.furniture import Piece, Place, Triple
from manipkit.scene.room.materials import FLOORS, FRAMES, FURNITURE, TABLE_TOPS, WALLS, Material

_CEILING_M = 2.6
_FAR_WALLS_M = 3.0  # The walls in front of the robot and to its right are bare, and this far from the origin.
# The furniture keeps this far behind a robot's base, as a share of the UR5e's metre, and this far from the table.
_ROOM_BEHIND_ROBOT = 0.7
_ROOM_BESIDE_TABLE_M = 1.15
_ARMS_LENGTH = 1.2  # In the same unit. Nothing lies on the table nearer to an arm than this.

_KEY_AZIMUTH_RAD = math.radians(50)
_KEY_ELEVATION_RAD = math.radians(55)
_TURNS_OF_THE_KEY = 6  # At the usual `light_turn_deg` of 30, the key light may come from any side.


class Lighting(NamedTuple):
    """A soft key light such as a window's, a lamp at the ceiling, and the light that the room scatters."""

    key_direction: Triple
    key: Color
    softness: float
    lamp_position: Triple
    lamp: Color
    fill_direction: Triple
    fill: Color
    ambient: Color


class Layout(NamedTuple):
    """One episode's room."""

    pieces: list[Piece]
    """What is fixed in the world."""
    on_table: list[Piece]
    """What lies on the table, in the table's frame."""
    table_top: Material
    table_legs: Material
    floor: Material
    lighting: Lighting
    gains: list[Color]
    """The exposure and the white balance of each camera."""


def draw_layout(robot: Robot, ranges: AppearanceRanges, seed: int, scale: float, camera_count: int) -> Layout:
    """Draw a room. At the scale 0 it is the nominal one, which does not depend on the seed."""
    seed = seed if scale else 0
    # Each part has its own dice, so that a change to the range of one leaves the others as they were.
    shapes, surfaces, lights, cameras = (Dice(4 * seed + part, scale) for part in range(4))

    def draw_material(options: tuple[Material, ...]) -> Material:
        material = surfaces.one_of(options, min(ranges.other_texture_share / USUAL_APPEARANCE.other_texture_share, 1))
        return material._replace(color=surfaces.near(material.color, ranges.surface_colour / 2))

    table_top = draw_material(TABLE_TOPS)
    return Layout(
        pieces=_furnish(robot, shapes, wall=draw_material(WALLS)),
        on_table=_lay_out_table(robot, shapes),
        table_top=table_top,
        table_legs=draw_material(FRAMES),
        floor=draw_material(FLOORS),
        lighting=_draw_lighting(ranges, lights),
        gains=[_draw_gain(ranges, cameras, table_top) for _ in range(camera_count)],
    )


def _furnish(robot: Robot, dice: Dice, wall: Material) -> list[Piece]:
    """Build the walls, and a piece of furniture with clutter behind the robot and another to its left."""
    room = Place([])
    mount_x, _, _ = robot.mount
    back_depth = dice.between(0.3, 0.45)
    left_depth = dice.between(0.3, 0.45)
    back_x = mount_x - _ROOM_BEHIND_ROBOT * robot.scale * dice.between(1, 1.5) - back_depth
    left_y = _ROOM_BESIDE_TABLE_M + dice.between(0, 0.4) + left_depth
    back_wall = room.at(x=back_x)
    left_wall = room.at(y=left_y, yaw=-math.pi / 2)
    front_wall = room.at(x=_FAR_WALLS_M, yaw=math.pi)
    right_wall = room.at(y=-_FAR_WALLS_M, yaw=math.pi / 2)

    span = 2 * _FAR_WALLS_M
    for each_wall in (back_wall, left_wall, front_wall, right_wall):
        each_wall.panel((0, span, _CEILING_M), wall, "plane")
        each_wall.at(x=0.012).panel((0, span, 0.08), FURNITURE[0], "plane")
    room.add("plane", (0, 0, _CEILING_M), (_FAR_WALLS_M, _FAR_WALLS_M, 0), WALLS[1]._replace(emission=0.4), math.pi)
    for each_wall in (front_wall, right_wall):
        furniture.window(each_wall.at(y=dice.around_zero(1), z=0.9), dice)

    # A camera that looks down on a small robot sees little that stands as high as the table.
    back_height = TABLE_HEIGHT_M - dice.between(0.02, 0.3)
    stations = (
        (back_wall.at(y=dice.around_zero(0.25)), (back_depth, dice.between(1.3, 1.8), back_height)),
        (left_wall.at(y=dice.around_zero(0.2)), (left_depth, dice.between(0.8, 1.0), dice.between(0.5, 0.9))),
    )
    for place, (depth, width, height) in stations:
        furniture.sideboard(place.at(x=0.015), dice, (depth, width, height))
        furniture.clutter(place.at(x=0.015, z=height), dice, depth, width)
        furniture.picture(place.at(y=dice.around_zero(0.5), z=dice.between(1.15, 1.4)), dice)
    return room.pieces


def _lay_out_table(robot: Robot, dice: Dice) -> list[Piece]:
    """Leave a sheet of paper and a notebook in the table's far corners, if the robot cannot reach them."""
    table = Place([])
    half_x, half_y = TABLE_HALF_SIZE_M
    side = dice.one_of((1, -1))
    corners = [
        table.at(half_x - 0.13, y, yaw=dice.around_zero(0.3)) for y in (side * (half_y - 0.14), -side * (half_y - 0.14))
    ]
    mount_x, mount_y, _ = robot.mount
    bases = [(mount_x + x - TABLE_CENTER_M[0], mount_y + y - TABLE_CENTER_M[1]) for x, y, _ in robot.arms.values()]
    if min(math.dist(base, corner.origin[:2]) for base in bases for corner in corners) > _ARMS_LENGTH * robot.scale:
        furniture.sheet_of_paper(corners[0])
        corners[1].box((0.1, 0.15, 0.01), furniture.cover(dice))
    return table.pieces


def _draw_lighting(ranges: AppearanceRanges, dice: Dice) -> Lighting:
    """Draw lights that together give a level surface on the table about as much light as shows its own colour."""
    turn = math.radians(ranges.light_turn_deg)
    azimuth = _KEY_AZIMUTH_RAD + dice.around_zero(_TURNS_OF_THE_KEY * turn)
    elevation = _KEY_ELEVATION_RAD + dice.around_zero(min(turn / 2, math.radians(30)))
    key_share = 0.5 * (1 + dice.around_zero(ranges.light_brightness_share))
    warmth = dice.around_zero(ranges.light_tint_share)
    lamp_x = dice.around_zero(0.8)
    lamp_y = dice.around_zero(0.8)
    rest = 1 - min(key_share, 0.8)
    return Lighting(
        key_direction=_shining_from(azimuth, elevation),
        key=_tinted(key_share / math.sin(elevation), warmth),
        softness=dice.between(0.06, 0.24),
        lamp_position=(lamp_x, lamp_y, TABLE_HEIGHT_M + 1.2),
        lamp=_tinted(0.5 * rest, 0.05),
        fill_direction=_shining_from(azimuth + math.radians(140), math.radians(15)),
        fill=_tinted(0.4 * rest, 0.0),
        ambient=_tinted(0.45 * rest, -warmth),
    )


def _shining_from(azimuth: float, elevation: float) -> Triple:
    return -math.cos(azimuth) * math.cos(elevation), -math.sin(azimuth) * math.cos(elevation), -math.sin(elevation)


def _tinted(brightness: float, warmth: float) -> Color:
    return brightness * (1 + warmth), brightness, brightness * (1 - warmth)


def _draw_gain(ranges: AppearanceRanges, dice: Dice, table_top: Material) -> Color:
    """Expose as a webcam does, which brightens a dark scene and darkens a bright one, though not all the way."""
    table_brightness = sum(table_top.color) / 3
    exposure = (0.66 / table_brightness) ** 0.5 * (1 + dice.around_zero(0.7 * ranges.light_brightness_share))
    red, green, blue = _tinted(exposure, dice.around_zero(ranges.light_tint_share))
    return red, green * (1 + dice.around_zero(ranges.light_tint_share / 4)), blue
