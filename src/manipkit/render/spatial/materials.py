"""Finds what each lane of a tile shows, and that surface's normal and colour."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import shapes
from manipkit.render.spatial.records import (
    BOX,
    CAPSULE,
    CYLINDER,
    FAR,
    HALF,
    LANES,
    MESH,
    NOTHING,
    ONE,
    PLANE,
    ZERO,
    single,
)
from manipkit.render.spatial.shapes import either, least, most
from manipkit.runtime.jit import Record, subroutine, vectorised, widest

_BYTE = single(1 / 255)
_EXPONENT_BITS = np.int32(0x7F800000)
_GRAZING, _ALMOST_ONE, _TWO = single([0.05, 0.99999, 2])


@vectorised
def _axes(view: Record) -> tuple[space.Vector, space.Vector, space.Vector]:
    return space.vector(view.right), space.vector(view.up), space.vector(view.forward)


@vectorised
def _ray(tile: Record, lane: int, axes: tuple[space.Vector, space.Vector, space.Vector]) -> space.Vector:
    return space.add(space.add(space.scale(axes[0], tile.x[lane]), space.scale(axes[1], tile.y[lane])), axes[2])


def _passes(span: Callable[..., shapes.Span], normal: Callable[..., space.Vector]) -> tuple[Any, Any]:
    """A loop for each shape, since a branch on the shape inside one loop would keep it from being vectorised."""

    @vectorised
    def trace(tile: Record, slot: int, view: Record, near: float) -> None:
        origin, axes, size = space.vector(view.origin), _axes(view), space.vector(view.size)
        for lane in range(widest(LANES)):
            start, end = span(origin, _ray(tile, lane, axes), size)
            depth, known = either(start >= near, start, either(end >= near, end, FAR)), tile.depth[lane]
            tile.depth[lane], tile.slot[lane] = least(depth, known), either(depth < known, slot, tile.slot[lane])

    @vectorised
    def orient(tile: Record, slot: int, view: Record) -> None:
        origin, axes, size = space.vector(view.origin), _axes(view), space.vector(view.size)
        for lane in range(widest(LANES)):
            own = tile.slot[lane] == slot
            out = normal(space.add(origin, space.scale(_ray(tile, lane, axes), tile.depth[lane])), size)
            tile.nx[lane] = either(own, space.dot(out, axes[0]), tile.nx[lane])
            tile.ny[lane] = either(own, space.dot(out, axes[1]), tile.ny[lane])
            tile.nz[lane] = either(own, -space.dot(out, axes[2]), tile.nz[lane])

    return trace, orient


_trace_plane, _orient_plane = _passes(shapes.plane_span, shapes.plane_normal)
_trace_box, _orient_box = _passes(shapes.box_span, shapes.box_normal)
_trace_cylinder, _orient_cylinder = _passes(shapes.cylinder_span, shapes.cylinder_normal)
_trace_capsule, _orient_capsule = _passes(shapes.capsule_span, shapes.capsule_normal)
_trace_ellipsoid, _orient_ellipsoid = _passes(shapes.ellipsoid_span, shapes.ellipsoid_normal)


@subroutine
def trace(tile: Record, slot: int, kind: int, view: Record, near: float) -> None:
    if kind == PLANE:
        _trace_plane(tile, slot, view, near)
    elif kind == BOX:
        _trace_box(tile, slot, view, near)
    elif kind == CYLINDER:
        _trace_cylinder(tile, slot, view, near)
    elif kind == CAPSULE:
        _trace_capsule(tile, slot, view, near)
    elif kind != MESH:
        _trace_ellipsoid(tile, slot, view, near)


@subroutine
def orient(tile: Record, slot: int, kind: int, view: Record) -> None:
    if kind == PLANE:
        _orient_plane(tile, slot, view)
    elif kind == BOX:
        _orient_box(tile, slot, view)
    elif kind == CYLINDER:
        _orient_cylinder(tile, slot, view)
    elif kind == CAPSULE:
        _orient_capsule(tile, slot, view)
    else:
        _orient_ellipsoid(tile, slot, view)


@vectorised
def count_lanes(tile: Record, slot: int) -> int:
    count = np.int32(0)
    for lane in range(widest(LANES)):
        count = np.int32(count + (tile.slot[lane] == slot))
    return count  # type: ignore[return-value]


@vectorised
def paint(tile: Record, slot: int, geom: Record) -> None:
    """Its colour multiplies the texels that `look_up` left, if it has a texture."""
    red, green, blue = space.vector(geom.rgba)
    specular, shininess, emission, is_plain = geom.specular, geom.shininess, geom.emission, geom.texture == NOTHING
    for lane in range(widest(LANES)):
        own, texel = tile.slot[lane] == slot, _unpacked(either(is_plain, np.int32(-1), tile.texel[lane]))
        tile.red[lane] = either(own, red * texel[0], tile.red[lane])
        tile.green[lane] = either(own, green * texel[1], tile.green[lane])
        tile.blue[lane] = either(own, blue * texel[2], tile.blue[lane])
        tile.specular[lane] = either(own, specular, tile.specular[lane])
        tile.shininess[lane] = either(own, shininess, tile.shininess[lane])
        tile.emission[lane] = either(own, emission, tile.emission[lane])


@vectorised
def _unpacked(texel: Any) -> space.Vector:
    red, green, blue = np.int32(texel & 255), np.int32(texel >> 8 & 255), np.int32(texel >> 16 & 255)
    return single(red) * _BYTE, single(green) * _BYTE, single(blue) * _BYTE


@subroutine
def look_up(
    tile: Record, geom: Record, view: Record, is_mapped: bool, texture: Record, texels: np.ndarray, pixel: float
) -> None:
    """Fills `tile.texel`, mapping as MuJoCo does: a 2D texture along the geom's z, and a cube from its centre.

    `pixel` is a pixel's width at depth 1. It chooses how coarse a copy of the texture is read.
    """
    origin, axes, size, side = space.vector(view.origin), _axes(view), space.vector(view.size), texture.side
    per_metre = geom.repeat_per_metre
    stretch = (
        ONE if per_metre or (geom.kind == PLANE and geom.size[0] <= 0) else ONE / size[0],
        ONE if per_metre or (geom.kind == PLANE and geom.size[1] <= 0) else ONE / size[1],
        ONE if per_metre or geom.kind == PLANE else ONE / size[2],
    )
    across, along = HALF * geom.repeat[0] * stretch[0], -HALF * geom.repeat[1] * stretch[1]
    if is_mapped:
        across, along, detail = geom.repeat[0], geom.repeat[1], _TWO * most(size[0], most(size[1], size[2])) / pixel
        for lane in range(widest(LANES)):
            u, v = tile.u[lane] * across, tile.v[lane] * along
            tile.texel[lane] = _address(u, v, ONE, side, detail / (tile.depth[lane] * across))
    elif texture.faces == 1:
        detail = ONE / (pixel * most(abs(across), abs(along)))
        for lane in range(widest(LANES)):
            ray, depth = _ray(tile, lane, axes), tile.depth[lane]
            u, v = (origin[0] + depth * ray[0]) * across - HALF, (origin[1] + depth * ray[1]) * along - HALF
            tile.texel[lane] = _address(u, v, ONE, side, detail * math.sqrt(most(abs(ray[2]), _GRAZING)) / depth)
    else:
        detail = _TWO * most(size[0], most(size[1], size[2])) / pixel
        for lane in range(widest(LANES)):
            x, y, z = space.add(origin, space.scale(_ray(tile, lane, axes), tile.depth[lane]))
            tile.texel[lane] = _cube_address(
                x * stretch[0], y * stretch[1], z * stretch[2], side, detail / tile.depth[lane]
            )
    _fetch(tile, texture, texels)


@subroutine
def draw_sky(
    tile: Record, axes: tuple[space.Vector, space.Vector, space.Vector], texture: Record, texels: np.ndarray
) -> None:
    """`axes` are the camera's, in the world. A skybox has its top at +y."""
    side = texture.side
    for lane in range(widest(LANES)):
        x, y, z = _ray(tile, lane, axes)
        tile.texel[lane] = _cube_address(x, z, -y, side, side)
    _fetch(tile, texture, texels)
    for lane in range(widest(LANES)):
        tile.out_r[lane], tile.out_g[lane], tile.out_b[lane] = _unpacked(tile.texel[lane])


@vectorised
def _address(u: Any, v: Any, page: Any, side: Any, wanted: Any) -> Any:
    """Of the texel in the copy whose side is the power of two at or below twice `wanted`. Float32 holds it exactly."""
    bits = single(least(most(_TWO * wanted, ONE), side)).view(np.int32)
    side = np.int32(bits & _EXPONENT_BITS).view(np.float32)
    column, row = np.floor(_within_unit(u - np.floor(u)) * side), np.floor(_within_unit(v - np.floor(v)) * side)
    return np.int32((page * side + row) * side + column)


@vectorised
def _within_unit(value: Any) -> Any:
    """Also for the NaN of a lane that shows something else."""
    return least(most(value, ZERO), _ALMOST_ONE)


@vectorised
def _cube_address(x: Any, y: Any, z: Any, side: Any, wanted: Any) -> Any:
    """Its faces are +x, -x, +y, -y, +z and -z, and are laid out as OpenGL's."""
    on_x = (abs(x) >= abs(y)) & (abs(x) >= abs(z))
    on_y = (abs(y) >= abs(z)) & (not on_x)
    main = either(on_x, x, either(on_y, y, z))
    u = either(on_x, -z / main, x / either(on_y, abs(main), main))
    v = either(on_y, z / main, -y / abs(main))
    face = either(on_x, ZERO, either(on_y, _TWO, _TWO + _TWO)) + either(main < ZERO, ONE, ZERO)
    return _address(_within_unit(HALF * u + HALF), _within_unit(HALF * v + HALF), single(6) + face, side, wanted)


@vectorised
def _fetch(tile: Record, texture: Record, texels: np.ndarray) -> None:
    own = texels[texture.start :]
    for lane in range(widest(LANES)):
        tile.texel[lane] = own[np.uint32(tile.texel[lane])]
