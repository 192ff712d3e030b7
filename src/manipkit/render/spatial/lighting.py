"""Lights a patch by the Blinn-Phong model, with MuJoCo's lights and materials.

All vectors are in view coordinates. Take the unit normal n, the unit direction l to a light, and the unit vector h
halfway between l and the direction to the camera. Summing over the lights,

    diffuse   = emission + sum(light.ambient) + sum(strength light.diffuse max(n . l, 0))
    highlight = sum(strength light.specular specular max(n . h, 0)^(128 shininess)), where n . l > 0
    colour    = albedo diffuse + highlight

A light's strength is the product of its visibility from the surface, its spotlight cone and its attenuation. A webcam
has a gamma of 2, so it takes the square root of `diffuse`, since an albedo is given as such a camera would show it.
"""

import numpy as np

from manipkit.geometry import space
from manipkit.render.spatial import occlusion, primitives, projection, shadows, vectors
from manipkit.render.spatial.frame import Frame
from manipkit.render.spatial.records import DIRECTIONAL, MESH, SPOT
from manipkit.runtime.jit import Record, float32, inline, subroutine
from manipkit.runtime.lanes import Lanes, floats, load, maximum, minimum, select, set_bits, sqrt, to_bits

_MAX_SPECULAR_EXPONENT = 128
_SHARP_BEVEL_M = 1e-9
_BEVEL_PX = 1.2  # In an antialiased image, an edge between two faces of a primitive is rounded over this width.
_BACKDROP_KEY_SHARE = 0.55  # A backdrop is taken to get this share of its light from the light that casts shadows.


@subroutine
def light_packets(tile: Record, frame: Frame, view: Record, occluders: np.ndarray, packets: int) -> None:
    """Fill the tile's `light` with `diffuse` and `highlight`, and turn its `patch_normal` to view coordinates.

    Args:
        tile: The `TILE` record, which holds the patch.
        frame: The image.
        view: The `GEOM_VIEW` record of the patch's geom.
        occluders: What `occlusion.find_occluders` listed for the patch.
        packets: A bit for each of the patch's packets to light.
    """
    camera = frame.camera
    is_glossy = view.specular > 0
    for packet in set_bits(packets):
        ray = projection.view_ray(tile, camera, load(tile.patch_x[packet]), load(tile.patch_y[packet]))
        point = space.scale(ray, load(tile.patch_depth[packet]))
        normal = _normal(tile, frame, view, packet, point)
        vectors.store_packet(normal, tile.patch_normal, packet)
        key_share = floats(1)
        ambient_share = floats(1)
        if len(occluders):
            softness = frame.lights[0].softness
            key_share, ambient_share = occlusion.visibilities(frame.occluders, occluders, softness, view, point, normal)

        emission = (view.emission, view.emission, view.emission)
        diffuse = space.add(space.scale(space.vector(camera.ambient), ambient_share), emission)
        highlight = vectors.spread((0.0, 0.0, 0.0))
        for index in range(len(frame.lights)):
            light = frame.lights[index]
            visibility = key_share if index == 0 else ambient_share
            if index < len(frame.shadow_maps):
                visibility = shadows.visibility(light, frame.shadow_maps[index], point, normal)
                key_share = visibility if index == 0 else key_share
            to_light, strength = _incidence(light, point)
            strength *= visibility
            cosine = space.dot(normal, to_light)
            diffuse = space.add(diffuse, space.scale(space.vector(light.diffuse), strength * maximum(cosine, 0.0)))
            if is_glossy and light.has_specular and to_bits(cosine > 0):
                gloss = select(cosine > 0, strength * _gloss(view, normal, to_light, ray), 0.0)
                highlight = space.add(highlight, space.scale(space.vector(light.specular), gloss))

        if view.shows_backdrop:
            shade = sqrt(_BACKDROP_KEY_SHARE * key_share + (1 - _BACKDROP_KEY_SHARE) * ambient_share)
            diffuse = (shade, shade, shade)
            highlight = vectors.spread((0.0, 0.0, 0.0))
        else:
            red, green, blue = space.multiply(_expose(camera, ray, diffuse), space.vector(view.rgba))
            limit = camera.max_light
            diffuse = (minimum(red, limit), minimum(green, limit), minimum(blue, limit))
        vectors.store_packet(diffuse, tile.light[:3], packet)
        vectors.store_packet(highlight, tile.light[3:], packet)


@inline
def _normal(tile: Record, frame: Frame, view: Record, packet: int, point: space.Vector) -> space.Vector:
    """Give the unit normal, flipped towards the camera, so that a geom's inside or an open mesh is lit too."""
    axes = projection.axes_of(view)
    if view.type == MESH:
        local_normal = vectors.load_packet(tile.patch_normal, packet)
    else:
        local_point = space.add(space.vector(view.origin), projection.from_view(axes, point))
        bevel = floats(_SHARP_BEVEL_M)
        if frame.options.antialias:
            bevel = point[projection.DEPTH] * (_BEVEL_PX * frame.camera.pixel_size[1])
        local_normal = primitives.normal_at(view, local_point, bevel)
    normal = projection.to_view(axes, local_normal)
    return space.scale(normal, select(space.dot(normal, point) < 0, 1.0, -1.0) / vectors.length(normal))


@inline
def _incidence(light: Record, point: space.Vector) -> tuple[space.Vector, Lanes]:
    """Give the unit direction from a point to a light, and the light's strength there if nothing is in the way.

    At the distance d, a point light or a spotlight is divided by constant + linear d + quadratic d^2. At the angle a
    from its axis, a spotlight is also multiplied by cos(a)^exponent within its cutoff, and by 0 beyond it.
    """
    if light.type == DIRECTIONAL:
        return vectors.spread((-light.dir[0], -light.dir[1], -light.dir[2])), floats(1)
    offset = space.subtract(space.vector(light.pos), point)
    distance = vectors.length(offset)
    to_light = space.scale(offset, 1 / distance)
    constant, linear, quadratic = space.vector(light.attenuation)
    strength = 1 / (constant + distance * (linear + distance * quadratic))
    if light.type == SPOT:
        cosine = -space.dot(to_light, space.vector(light.dir))
        strength *= select(cosine >= light.cos_cutoff, _approximate_power(cosine, light.exponent), 0.0)
    return to_light, strength


@inline
def _gloss(view: Record, normal: space.Vector, to_light: space.Vector, ray: space.Vector) -> Lanes:
    # Two vectors of the same length add up to one that lies halfway between them.
    halfway = space.subtract(space.scale(to_light, vectors.length(ray)), ray)
    cosine = maximum(space.dot(normal, halfway), 0.0) / vectors.length(halfway)
    return view.specular * _approximate_power(cosine, float32(_MAX_SPECULAR_EXPONENT) * view.shininess)


@inline
def _approximate_power(cosine: Lanes, exponent: float) -> Lanes:
    """Approximate cosine^exponent, closely enough for a highlight.

    Near x = 1, x^n is about exp(-n (1 - x)), and exp(-y) is about (1 - y / 8)^8.
    """
    eighth_root = maximum(1 - exponent * (1 - cosine) * 0.125, 0.0)
    fourth_root = eighth_root * eighth_root
    square_root = fourth_root * fourth_root
    return square_root * square_root


@inline
def _expose(camera: Record, ray: space.Vector, light: space.Vector) -> space.Vector:
    """Give what the camera makes of some light, by its gain, its vignetting and its gamma."""
    if not camera.is_webcam:
        return light
    right, up, _ = ray
    transmission = maximum(1 - camera.vignetting * (right * right + up * up), 0.0)
    red, green, blue = space.scale(space.multiply(light, space.vector(camera.gain)), transmission)
    return sqrt(red), sqrt(green), sqrt(blue)
