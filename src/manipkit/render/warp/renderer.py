"""Draws the same stages as the CPU renderer, on Warp's device."""

import copy
import functools
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp

from manipkit.geometry import poses
from manipkit.render.spatial.records import NOTHING
from manipkit.render.spatial.renderer import Pictures, Renderer, Stage
from manipkit.render.spatial.scene import light_order
from manipkit.schema.sizes import Size

_COLOUR_ROLE = int(mujoco.mjtTextureRole.mjTEXROLE_RGB)
_MATERIAL = {
    "specular": "specular",
    "shininess": "shininess",
    "emission": "emission",
    "texrepeat": "repeat",
    "texuniform": "repeat_per_metre",
}
_LIGHT = ("ambient", "diffuse", "specular")
_VARIED = (
    "geom_size",
    "geom_rgba",
    "cam_fovy",
    "mat_texid",
    *(f"mat_{name}" for name in _MATERIAL),
    *(f"light_{name}" for name in _LIGHT),
)


class WarpRenderer(Renderer):
    on_device = False
    """Whether pictures are torch tensors that stay there."""

    def __init__(self, model: mujoco.MjModel, spec: mujoco.MjSpec) -> None:
        super().__init__(model)
        # One camera, which is put wherever it is wanted, and a material for each geom, which any world may change.
        spec = spec.copy()
        spec.worldbody.add_camera(name="warp/camera")
        for geom in range(model.ngeom):
            spec.add_material(name=f"warp/{geom}")
        self._dressed = spec.compile()
        self._dressed.geom_matid[:] = [self._dressed.material(f"warp/{geom}").id for geom in range(model.ngeom)]
        self._studio = functools.lru_cache(16)(functools.partial(_Studio, self._dressed))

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
        worlds, clipping = len(cameras), (float(cameras["near"][0]), float(cameras["far"][0]))
        # Batches come in all sizes, and each size of studio takes a while to set up.
        studio = self._studio(1 << (worlds - 1).bit_length(), size, clipping, shadows)
        studio.arrange(stage, cameras)
        take = wp.to_torch if self.on_device else lambda array: array.numpy()
        rgb, depth, numbers = (take(each[:worlds]) for each in studio.shoot(worlds))
        return Pictures(rgb[:, : size.height * colour], depth, numbers[:, : size.height * ids])


class _Studio:
    def __init__(
        self, dressed: mujoco.MjModel, worlds: int, size: Size, clipping: tuple[float, float], shadows: bool
    ) -> None:
        self._size, self._host = size, copy.copy(dressed)
        self._camera = dressed.camera("warp/camera").id
        self._host.vis.map.znear, self._host.vis.map.zfar = np.divide(clipping, dressed.stat.extent)
        self._model = mjw.put_model(self._host, dict.fromkeys(_VARIED, worlds))
        self._data = mjw.make_data(self._host, worlds, nconmax=1, njmax=1)
        self._context = mjw.create_render_context(
            self._host,
            worlds,
            cam_res=tuple(size),
            render_rgb=True,
            render_depth=True,
            render_seg=True,
            use_shadows=shadows,
            cam_active=[self._camera],
            use_precomputed_rays=False,
            render_skybox=True,
        )

    def arrange(self, stage: Stage, cameras: np.ndarray) -> None:
        model, data, geoms, worlds = self._model, self._data, stage.geoms, len(cameras)

        def put(array: Any, index: Any, values: np.ndarray) -> None:
            host = array.numpy()
            host[:worlds][:, *index] = values
            array.assign(host)

        ids = geoms["id"][0]
        placed = poses.from_frame(stage.bodies[:, geoms["body"][0]], poses.pose(geoms["pos"], geoms["quat"]))
        put(data.geom_xpos, [ids], placed[..., :3])
        put(data.geom_xquat, [ids], placed[..., 3:])
        put(model.geom_size, [ids], geoms["size"])
        put(model.geom_rgba, [ids], geoms["rgba"])
        put(model.mat_texid, [self._host.geom_matid[ids], _COLOUR_ROLE], geoms["texture"])
        for field, name in _MATERIAL.items():
            put(getattr(model, f"mat_{field}"), [self._host.geom_matid[ids]], geoms[name])

        # Warp's headlight is the same in every world.
        lights = stage.lights[:, stage.lights["body"][0] != NOTHING]
        ids = light_order(self._host)
        frames = stage.bodies[:, lights["body"][0]]
        turns = np.where(lights["turns"][..., None], frames[..., 3:], [1, 0, 0, 0])
        put(data.light_xpos, [ids], frames[..., :3] + poses.rotate(turns, lights["pos"]))
        put(data.light_xdir, [ids], poses.rotate(turns, lights["dir"]))
        for name in _LIGHT:
            put(getattr(model, f"light_{name}"), [ids], lights[name])

        put(data.cam_xpos, [self._camera], cameras["pose"][:, :3])
        put(data.cam_xmat, [self._camera], poses.to_matrix(cameras["pose"][:, 3:]))
        put(model.cam_fovy, [self._camera], np.degrees(2 * np.arctan(self._size.height / 2 / cameras["focal"])))

    def shoot(self, worlds: int) -> list[Any]:
        """New arrays of colour, depth and ids. The depth is the raw buffer's, which `get_depth` would clamp."""
        context, shape = self._context, (worlds, self._size.height, self._size.width)
        mjw.refit_bvh(self._model, self._data, context)
        mjw.render(self._model, self._data, context)
        outputs = [wp.empty((*shape, 3), wp.uint8), wp.empty(shape, wp.float32), wp.empty(shape, wp.int32)]
        wp.launch(_unpack, shape, [context.rgb_data, context.depth_data, context.seg_data], outputs)
        return outputs


@wp.kernel  # type: ignore[untyped-decorator]
def _unpack(
    packed: wp.array2d[wp.uint32],
    distances: wp.array2d[wp.float32],
    objects: wp.array2d[wp.vec2i],
    rgb: wp.array4d[wp.uint8],
    depth: wp.array3d[wp.float32],
    ids: wp.array3d[wp.int32],
) -> None:
    world, row, column = wp.tid()
    pixel = row * depth.shape[2] + column
    for channel in range(3):
        rgb[world, row, column, channel] = wp.uint8(packed[world, pixel] >> wp.uint32(16 - 8 * channel))
    depth[world, row, column] = distances[world, pixel]
    ids[world, row, column] = objects[world, pixel][0] + 1
