"""Pictures of a batch of worlds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial import scene
from manipkit.render.spatial.assets import pack_meshes, pack_textures
from manipkit.render.spatial.records import CAMERA
from manipkit.render.spatial.shadows import shadow_cameras
from manipkit.render.spatial.tiles import draw
from manipkit.runtime import buffers
from manipkit.runtime.errors import UsageError, check_count, unknown
from manipkit.runtime.threads import map_rows
from manipkit.schema.sizes import LARGEST, Size

_PIXELS_PER_THREAD = 100_000  # Fewer take less time to draw than a thread takes to wake.
_SHADOW_SIDES = 512, 2048


class Pictures(NamedTuple):
    """Every channel is sampled at the pixel's centre, and row 0 is at the top."""

    rgb: np.ndarray
    depth: np.ndarray
    """Along the camera's axis, in metres. 0 where nothing lies between the near and the far plane."""
    ids: np.ndarray
    """The geom's id + 1, or 0."""


@dataclass
class Stage:
    """What a batch of worlds looks like, with a row for each. Change it freely before it is drawn."""

    bodies: np.ndarray
    geoms: np.ndarray
    lights: np.ndarray
    scan_light: np.ndarray
    """Factors on the red, green and blue of a scan, whose own light is baked in."""


class Renderer:
    """Draws the geoms of groups 0 to 2. Meshes and textures are read once, and the rest by `refresh`."""

    def __init__(self, model: mujoco.MjModel) -> None:
        scene.check_features(model)
        self.model, self._assets = model, (*pack_meshes(model), *pack_textures(model))
        self.refresh()

    def refresh(self) -> None:
        self._geoms, self._lights = scene.read_geoms(self.model), scene.read_lights(self.model)

    def slots(self, geom_ids: int | np.ndarray) -> np.ndarray:
        """Their places in a stage's `geoms`, or -1 for those that are not drawn."""
        slots = np.full(self.model.ngeom, -1)
        slots[self._geoms["id"]] = np.arange(len(self._geoms))
        return slots[geom_ids]

    def stage(self, bodies: np.ndarray) -> Stage:
        worlds = len(bodies)
        return Stage(
            bodies, _repeated(self._geoms, worlds), _repeated(self._lights, worlds), np.ones((worlds, 3), "f4")
        )

    def render(
        self,
        data: mujoco.MjData | Sequence[mujoco.MjData],
        camera: str | int = 0,
        width: int = 128,
        height: int = 128,
        *,
        near: float = 0.01,
        far: float = 10.0,
        shadows: bool = False,
    ) -> Pictures:
        """From one of the model's cameras, as of the last `mj_forward`. Several `data` give a batch."""
        model, batch = self.model, [data] if isinstance(data, mujoco.MjData) else data
        names = [model.camera(index).name for index in range(model.ncam)]
        if camera not in (*names, *range(model.ncam)):
            raise unknown("camera", camera, names)
        index = model.camera(camera).id
        if (
            model.cam_projection[index] != int(mujoco.mjtProjection.mjPROJ_PERSPECTIVE)
            or model.cam_intrinsic[index, 2:].any()
        ):
            raise UsageError(
                f"The renderer cannot draw from the camera {camera!r}, which is orthographic or off-centre."
            )
        check_count("width", width, 1, LARGEST)
        check_count("height", height, 1, LARGEST)
        if not 0 < near < far:
            raise UsageError(f"near must be above 0 and below far, not {near} with far at {far}.")
        self.refresh()
        stage = self.stage(np.array([poses.pose(each.xpos, each.xquat) for each in batch]))
        frames = [poses.pose(each.cam_xpos[index], poses.from_matrix(each.cam_xmat[index])) for each in batch]
        cameras = lenses(np.array(frames), math.radians(model.cam_fovy[index]), height, near, far)
        pictures = self.draw(stage, cameras, Size(width, height), shadows=shadows)
        return Pictures(*(each[0] for each in pictures)) if isinstance(data, mujoco.MjData) else pictures

    def draw(
        self,
        stage: Stage,
        cameras: np.ndarray,
        size: Size,
        *,
        colour: bool = True,
        ids: bool = True,
        shadows: bool = False,
    ) -> Pictures:
        """A channel that is not asked for has no rows."""
        worlds, (width, height) = len(cameras), size
        pictures = Pictures(
            buffers.empty((worlds, height * colour, width, 3), np.uint8),
            buffers.empty((worlds, height, width), np.float32),
            buffers.empty((worlds, height * ids, width), np.int32),
        )
        outputs = pictures.rgb.reshape(worlds, height * colour, 3 * width), pictures.depth, pictures.ids
        inputs, grain = (stage.geoms, stage.lights, stage.bodies, cameras), -(-_PIXELS_PER_THREAD // (width * height))
        map_rows(self._draw_with_shadows if shadows and colour else self._draw, *inputs, *outputs, grain=grain)
        return pictures

    def _draw(self, *arrays: np.ndarray) -> None:
        worlds = len(arrays[0])
        no_shadows = np.empty((worlds, 0), CAMERA), np.empty((worlds, 0, 0, 0), np.float32)
        draw(self._assets, *arrays[:4], *no_shadows, *arrays[4:])

    def _draw_with_shadows(self, *arrays: np.ndarray) -> None:
        """A world at a time, since its shadow maps are far larger than its picture."""
        side = int(np.clip(2 * max(arrays[-2].shape[1:]), *_SHADOW_SIDES))
        for world in range(len(arrays[0])):
            geoms, lights, bodies, cameras, *outputs = (array[world : world + 1] for array in arrays)
            sources = shadow_cameras(geoms[0], lights[lights["shadows"]], self._assets[0], bodies[0], side)
            stage = Stage(*(np.repeat(each, len(sources), axis=0) for each in (bodies, geoms, lights, np.ones((1, 3)))))
            maps = self.draw(stage, sources, Size(side, side), colour=False, ids=False).depth
            draw(self._assets, geoms, lights, bodies, cameras, sources[None], maps[None], *outputs)


def lenses(frames: np.ndarray, fov: float | np.ndarray, height: int, near: float, far: float) -> np.ndarray:
    """Camera records, from poses in the world and vertical fields of view."""
    cameras = np.empty(len(frames), CAMERA)
    cameras["pose"], cameras["focal"], cameras["near"], cameras["far"] = frames, height / 2 / np.tan(fov / 2), near, far
    return cameras


def _repeated(records: np.ndarray, worlds: int) -> np.ndarray:
    """As bytes, since NumPy copies records a field at a time."""
    repeated = buffers.empty((worlds, records.nbytes), np.uint8)
    repeated[:] = records.view(np.uint8)
    return repeated.view(records.dtype)
