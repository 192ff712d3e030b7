"""Reads what a model looks like, and refuses what cannot be drawn."""

import warnings
from typing import Any

import mujoco
import numpy as np

from manipkit.render.spatial import records
from manipkit.render.spatial.records import GEOM, LIGHT, NOTHING
from manipkit.runtime.errors import UsageError

GROUPS = (0, 1, 2)
_KINDS = (
    records.PLANE,
    records.SPHERE,
    records.CAPSULE,
    records.ELLIPSOID,
    records.CYLINDER,
    records.BOX,
    records.MESH,
)
_UNSET_RGBA = (0.5, 0.5, 0.5, 1.0)  # A geom of this colour takes its material's.
_COLOUR_ROLES = [int(mujoco.mjtTextureRole.mjTEXROLE_RGB), int(mujoco.mjtTextureRole.mjTEXROLE_RGBA)]


def read_geoms(model: mujoco.MjModel) -> np.ndarray:
    ids = np.flatnonzero(model.geom_group <= max(GROUPS))
    geoms: Any = np.zeros(len(ids), GEOM)
    geoms["id"], geoms["specular"], geoms["shininess"], geoms["texture"] = ids, 0.5, 0.5, NOTHING
    for name, field in {"kind": "type", "body": "bodyid", "mesh": "dataid"}.items():
        geoms[name] = getattr(model, f"geom_{field}")[ids]
    for name in ("pos", "quat", "size", "rgba"):
        geoms[name] = getattr(model, f"geom_{name}")[ids]
    dressed = np.flatnonzero(model.geom_matid[ids] >= 0)
    materials, rgba = model.geom_matid[ids][dressed], geoms["rgba"][dressed]
    geoms["rgba"][dressed] = np.where((rgba == _UNSET_RGBA).all(axis=1, keepdims=True), model.mat_rgba[materials], rgba)
    for name, field in {"repeat": "texrepeat", "repeat_per_metre": "texuniform"}.items():
        geoms[name][dressed] = getattr(model, f"mat_{field}")[materials]
    for name in ("specular", "shininess", "emission"):
        geoms[name][dressed] = getattr(model, f"mat_{name}")[materials]
    geoms["texture"][dressed] = model.mat_texid[materials][:, _COLOUR_ROLES].max(axis=1, initial=NOTHING)

    shown = geoms[geoms["rgba"][:, 3] > 0]
    for geom in shown[~np.isin(shown["kind"], _KINDS)]:
        kind = mujoco.mjtGeom(geom["kind"]).name.removeprefix("mjGEOM_").lower()
        raise _refusal(f"the {kind} geom {_name(model.geom(geom['id']))}")
    for geom in shown[(shown["kind"] == records.MESH) & (shown["rgba"][:, 3] < 1)]:
        raise _refusal(f"the translucent mesh {_name(model.geom(geom['id']))}")
    return geoms


def light_order(model: mujoco.MjModel) -> np.ndarray:
    """The ids of the active ones, with those that cast shadows first."""
    ids = np.flatnonzero(model.light_active)
    return ids[np.argsort(~model.light_castshadow[ids].astype(bool), kind="stable")]


def read_lights(model: mujoco.MjModel) -> np.ndarray:
    """The headlight comes last."""
    ids, modes, headlight = light_order(model), mujoco.mjtCamLight, model.vis.headlight
    lights: Any = np.zeros(len(ids) + bool(headlight.active), LIGHT)
    own = lights[: len(ids)]
    for name in ("pos", "dir", "ambient", "diffuse", "specular", "attenuation", "cutoff", "exponent"):
        own[name] = getattr(model, f"light_{name}")[ids]
    own["kind"], own["body"], own["shadows"] = (
        model.light_type[ids],
        model.light_bodyid[ids],
        model.light_castshadow[ids],
    )
    own["target"] = np.where(
        model.light_mode[ids] >= int(modes.mjCAMLIGHT_TARGETBODY), model.light_targetbodyid[ids], NOTHING
    )
    tracks = np.isin(model.light_mode[ids], [int(modes.mjCAMLIGHT_TRACK), int(modes.mjCAMLIGHT_TRACKCOM)])
    own["turns"], own["pos"][tracks], own["dir"][tracks] = (
        ~tracks,
        model.light_pos0[ids][tracks],
        model.light_dir0[ids][tracks],
    )
    for light in ids[~np.isin(own["kind"], (records.SPOT, records.DIRECTIONAL, records.POINT))]:
        raise _refusal(f"the image light {_name(model.light(light))}")
    for last in lights[len(ids) :]:
        last["kind"], last["body"], last["target"], last["turns"] = records.DIRECTIONAL, NOTHING, NOTHING, True
        last["dir"] = 0, 0, -1
        last["ambient"], last["diffuse"], last["specular"] = headlight.ambient, headlight.diffuse, headlight.specular
    return lights


def check_features(model: mujoco.MjModel) -> None:
    """Shapes that cannot be drawn are refused. A finish that cannot be is named in a warning."""
    for kind, groups in (("flex", model.flex_group), ("skin", model.skin_group)):
        for index in np.flatnonzero(groups <= max(GROUPS)):
            name = mujoco.mj_id2name(model, getattr(mujoco.mjtObj, f"mjOBJ_{kind.upper()}"), index)
            raise _refusal(f"the {kind} {name or index!r}")
    spatial = model.wrap_type[model.tendon_adr] != int(mujoco.mjtWrap.mjWRAP_JOINT)
    for tendon in np.flatnonzero(spatial & (model.tendon_group <= max(GROUPS)) & (model.tendon_rgba[:, 3] > 0)):
        raise _refusal(f"the spatial tendon {_name(model.tendon(tendon))}")
    for material in np.unique(model.geom_matid[(model.geom_matid >= 0) & (model.geom_group <= max(GROUPS))]):
        layers = np.delete(model.mat_texid[material], _COLOUR_ROLES[0]) >= 0
        for finish in ["reflectance"] * bool(model.mat_reflectance[material]) + ["layers other than colour"] * bool(
            layers.any()
        ):
            warnings.warn(
                f"The material {_name(model.material(material))} is drawn without its {finish}.", stacklevel=3
            )


def _name(element: Any) -> str:
    return repr(element.name) if element.name else f"number {element.id}"


def _refusal(feature: str) -> UsageError:
    return UsageError(f"The renderer cannot draw {feature}. Replace it, or hide it by putting it in group 3 or above.")
