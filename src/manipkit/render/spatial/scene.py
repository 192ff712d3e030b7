"""Reads a model's geoms, materials and lights into records, and refuses what the renderer cannot draw."""

import warnings
from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from manipkit.render.spatial import records
from manipkit.render.spatial.records import ALPHA, GEOM, LIGHT, NOTHING
from manipkit.runtime import buffers
from manipkit.runtime.errors import UsageError

VISIBLE_GROUPS = (0, 1, 2)
"""The geom groups that are drawn."""

_SITE_TYPES = (records.SPHERE, records.CAPSULE, records.ELLIPSOID, records.CYLINDER, records.BOX)
_GEOM_TYPES = (*_SITE_TYPES, records.PLANE, records.MESH)
_LIGHT_TYPES = (records.SPOT, records.DIRECTIONAL, records.POINT)
_TRACKING_MODES = (int(mujoco.mjtCamLight.mjCAMLIGHT_TRACK), int(mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM))
_FIRST_TARGETING_MODE = int(mujoco.mjtCamLight.mjCAMLIGHT_TARGETBODY)
_RGB_ROLE = int(mujoco.mjtTextureRole.mjTEXROLE_RGB)
_RGBA_ROLE = int(mujoco.mjtTextureRole.mjTEXROLE_RGBA)

_DEFAULT_RGBA = (0.5, 0.5, 0.5, 1.0)  # A geom that still has this colour takes its material's.
_DEFAULT_SPECULAR = 0.5
_DEFAULT_SHININESS = 0.5


def read_geoms(model: mujoco.MjModel) -> np.ndarray:
    """Return a `GEOM` record for each geom of the groups that are drawn, in the order of their ids.

    Raises:
        UsageError: If a visible geom has a type that cannot be drawn.
    """
    geoms = _read_geoms(model, np.flatnonzero(is_drawn(model.geom_group)))
    _check_geoms(model, geoms)
    return geoms


def _read_geoms(model: mujoco.MjModel, ids: np.ndarray) -> np.ndarray:
    geoms = _read_shapes(model, "geom", ids)
    geoms["id"] = ids
    geoms["body_id"] = model.geom_bodyid[ids]
    geoms["mesh_id"] = model.geom_dataid[ids]
    geoms["pos"] = model.geom_pos[ids]
    geoms["quat"] = model.geom_quat[ids]
    return geoms


def with_proxies(model: mujoco.MjModel, geoms: np.ndarray, proxy_ids: np.ndarray) -> np.ndarray:
    """Add hidden geoms after the `GEOM` records, to cast the soft shadows of their bodies if those can be seen."""
    seen_bodies = geoms["body_id"][geoms["rgba"][:, ALPHA] >= 1]
    proxies = _read_geoms(model, proxy_ids)
    proxies["rgba"] = 0
    proxies["is_proxy"] = _is_among(proxies["body_id"], seen_bodies)
    joined = buffers.join_records(geoms, proxies)
    joined["has_proxy"] = _is_among(joined["body_id"], proxies["body_id"])
    return joined


def read_sites(model: mujoco.MjModel, batch: Sequence[mujoco.MjData]) -> np.ndarray:
    """Return (worlds, sites) `GEOM` records of the visible sites of the groups that are drawn, in the world's body."""
    ids = np.flatnonzero(is_drawn(model.site_group) & _is_among(model.site_type, _SITE_TYPES))
    sites = _read_shapes(model, "site", ids)
    is_visible = sites["rgba"][:, ALPHA] > 0
    ids = ids[is_visible]
    sites = sites[np.tile(np.flatnonzero(is_visible), (len(batch), 1))]
    sites["id"] = NOTHING
    for row, data in zip(sites, batch, strict=True):
        row["pos"] = data.site_xpos[ids]
        for quat, matrix in zip(row["quat"], data.site_xmat[ids], strict=True):
            mujoco.mju_mat2Quat(quat, matrix)
    return sites


def _read_shapes(model: mujoco.MjModel, kind: str, ids: np.ndarray) -> np.ndarray:
    """Make `GEOM` records with the shapes and materials of some geoms, or of some sites."""
    shapes = np.zeros(len(ids), GEOM)
    for field in ("type", "size", "rgba"):
        shapes[field] = getattr(model, f"{kind}_{field}")[ids]
    shapes["specular"] = _DEFAULT_SPECULAR
    shapes["shininess"] = _DEFAULT_SHININESS
    shapes["texture"] = NOTHING
    _apply_materials(model, shapes, getattr(model, f"{kind}_matid")[ids])
    return shapes


def _apply_materials(model: mujoco.MjModel, geoms: np.ndarray, material_ids: np.ndarray) -> None:
    slots = np.flatnonzero(material_ids >= 0)
    materials = material_ids[slots]

    geom_rgba = geoms["rgba"][slots]
    has_default_rgba = (geom_rgba == _DEFAULT_RGBA).all(axis=1, keepdims=True)
    geoms["rgba"][slots] = np.where(has_default_rgba, model.mat_rgba[materials], geom_rgba)

    for field in ("specular", "shininess", "emission", "texrepeat", "texuniform"):
        geoms[field][slots] = getattr(model, f"mat_{field}")[materials]

    color_textures = model.mat_texid[materials][:, [_RGB_ROLE, _RGBA_ROLE]]
    geoms["texture"][slots] = color_textures.max(axis=1, initial=NOTHING)


def _check_geoms(model: mujoco.MjModel, geoms: np.ndarray) -> None:
    is_visible = geoms["rgba"][:, ALPHA] > 0
    is_unsupported = is_visible & ~_is_among(geoms["type"], _GEOM_TYPES)
    if is_unsupported.any():
        geom = geoms[is_unsupported][0]
        type_name = mujoco.mjtGeom(geom["type"]).name.removeprefix("mjGEOM_").lower()
        raise _cannot_draw(f"the {type_name} geom {_label(model.geom(geom['id']))}")


def active_light_ids(model: mujoco.MjModel) -> np.ndarray:
    """Return the ids of the active lights, with those that cast shadows first.

    In that order, a light's index is also the index of its shadow map.
    """
    ids = np.flatnonzero(model.light_active)
    casts_shadows = model.light_castshadow[ids].astype(bool)
    return ids[np.argsort(~casts_shadows, kind="stable")]


def read_lights(model: mujoco.MjModel) -> np.ndarray:
    """Return a `LIGHT` record for each of `active_light_ids`, and then one for the headlight if it is active.

    Raises:
        UsageError: If an image light is active.
    """
    ids = active_light_ids(model)
    headlight = model.vis.headlight
    count = len(ids) + 1 if headlight.active else len(ids)
    lights = np.zeros(count, LIGHT)
    _fill_model_lights(model, ids, lights[: len(ids)])
    if headlight.active:
        _fill_headlight(headlight, lights[-1])
    return lights


def _fill_model_lights(model: mujoco.MjModel, ids: np.ndarray, lights: np.ndarray) -> None:
    for field in ("pos", "dir", "ambient", "diffuse", "specular", "attenuation", "cutoff", "exponent"):
        lights[field] = getattr(model, f"light_{field}")[ids]
    # Before MuJoCo 3.3.3, a light was either directional or a spotlight.
    lights["type"] = (model.light_type if hasattr(model, "light_type") else model.light_directional)[ids]
    lights["body_id"] = model.light_bodyid[ids]
    lights["casts_shadows"] = model.light_castshadow[ids]

    modes = model.light_mode[ids]
    lights["target_body_id"] = np.where(modes >= _FIRST_TARGETING_MODE, model.light_targetbodyid[ids], NOTHING)

    # A tracking light keeps the offset and direction that it has, in the world's axes, in the model's reference pose.
    is_tracking = _is_among(modes, _TRACKING_MODES)
    lights["rotates_with_body"] = ~is_tracking
    lights["pos"][is_tracking] = model.light_pos0[ids][is_tracking]
    lights["dir"][is_tracking] = model.light_dir0[ids][is_tracking]

    image_lights = ids[~_is_among(lights["type"], _LIGHT_TYPES)]
    if len(image_lights):
        raise UsageError(
            f"The renderer cannot draw the image light {_label(model.light(image_lights[0]))}. "
            'Make it a spot, directional or point light, or switch it off with active="false".'
        )


def _fill_headlight(headlight: Any, light: Any) -> None:
    light["type"] = records.DIRECTIONAL
    light["body_id"] = NOTHING
    light["target_body_id"] = NOTHING
    light["rotates_with_body"] = True
    light["dir"] = (0, 0, -1)
    light["ambient"] = headlight.ambient
    light["diffuse"] = headlight.diffuse
    light["specular"] = headlight.specular


def check_features(model: mujoco.MjModel) -> None:
    """Refuse a model that shows a shape that is not a geom, and warn of the parts of materials that are not drawn.

    Raises:
        UsageError: If a flex, a skin or a visible spatial tendon is in a group that is drawn.
    """
    _check_deformables(model, "flex", mujoco.mjtObj.mjOBJ_FLEX, model.flex_group)
    _check_deformables(model, "skin", mujoco.mjtObj.mjOBJ_SKIN, model.skin_group)
    _check_tendons(model)

    material_ids = model.geom_matid[(model.geom_matid >= 0) & is_drawn(model.geom_group)]
    for material_id in np.unique(material_ids):
        for feature in _ignored_features(model, material_id):
            material = _label(model.material(material_id))
            message = f"The material {material} is drawn without its {feature}, which the renderer does not support."
            warnings.warn(message, stacklevel=3)


def _check_deformables(model: mujoco.MjModel, noun: str, object_type: mujoco.mjtObj, groups: np.ndarray) -> None:
    ids = np.flatnonzero(is_drawn(groups))
    if len(ids):
        name = mujoco.mj_id2name(model, object_type, ids[0])
        label = repr(name) if name else f"number {ids[0]}"
        raise _cannot_draw(f"the {noun} {label}")


def _check_tendons(model: mujoco.MjModel) -> None:
    is_spatial = model.wrap_type[model.tendon_adr] != int(mujoco.mjtWrap.mjWRAP_JOINT)
    is_visible = is_drawn(model.tendon_group) & (model.tendon_rgba[:, ALPHA] > 0)
    ids = np.flatnonzero(is_spatial & is_visible)
    if len(ids):
        raise _cannot_draw(f"the spatial tendon {_label(model.tendon(ids[0]))}")


def _ignored_features(model: mujoco.MjModel, material_id: int) -> list[str]:
    features = []
    if model.mat_reflectance[material_id]:
        features.append("reflectance")
    other_layers = np.delete(model.mat_texid[material_id], _RGB_ROLE)
    if (other_layers >= 0).any():
        features.append("layers other than colour")
    return features


def is_drawn(groups: np.ndarray) -> np.ndarray:
    """Mark the groups that are drawn."""
    return groups <= max(VISIBLE_GROUPS)


def _is_among(values: np.ndarray, options: ArrayLike) -> np.ndarray:
    """Do as `np.isin` does, in a tenth of its time for a few values. A live model is read again for every image."""
    return (values[:, None] == np.asarray(options)).any(axis=1)


def _label(element: Any) -> str:
    """Refer to an element of the model by its name, or by its id if it has none."""
    return repr(element.name) if element.name else f"number {element.id}"


def _cannot_draw(shape: str) -> UsageError:
    return UsageError(f"The renderer cannot draw {shape}. Replace it, or hide it by putting it in group 3 or above.")
