"""Draws the same visual states as the CPU renderer, on Warp's device."""

import copy
import functools
from collections.abc import Hashable
from typing import Any

import mujoco
import mujoco_warp as mjw
import numpy as np
import warp as wp

from manipkit.geometry import poses
from manipkit.render.spatial.records import NOTHING
from manipkit.render.spatial.renderer import Images, Renderer, Style, VisualState
from manipkit.render.spatial.scene import active_light_ids
from manipkit.schema.sizes import Size

_CAMERA_NAME = "warp/camera"
_CACHED_BATCHES = 16
_RGB_ROLE = int(mujoco.mjtTextureRole.mjTEXROLE_RGB)
_IDENTITY_QUAT = (1, 0, 0, 0)

# The fields of the `GEOM` and `LIGHT` records that the model has too, after the prefix `mat_` or `light_`.
_MATERIAL_FIELDS = ("specular", "shininess", "emission", "texrepeat", "texuniform")
_LIGHT_FIELDS = ("ambient", "diffuse", "specular")
_PER_WORLD_FIELDS = (
    "geom_size",
    "geom_rgba",
    "cam_fovy",
    "mat_texid",
    *(f"mat_{field}" for field in _MATERIAL_FIELDS),
    *(f"light_{field}" for field in _LIGHT_FIELDS),
)


class WarpRenderer(Renderer):
    """A `Renderer` whose `draw` runs on Warp's device.

    Attributes:
        on_device: Whether `draw` returns torch tensors that stay on the device, in place of NumPy arrays.
    """

    on_device = False

    def __init__(self, model: mujoco.MjModel, spec: mujoco.MjSpec) -> None:
        """Prepare to draw `model`, which must have been compiled from `spec`."""
        super().__init__(model)
        render_model = _compile_for_rendering(spec, model.ngeom)
        self._device_batch = functools.lru_cache(_CACHED_BATCHES)(functools.partial(_DeviceBatch, render_model))

    def draw(
        self, state: VisualState, cameras: np.ndarray, size: Size, style: Style, fixed_camera: Hashable = None
    ) -> Images:
        """Draw as `Renderer.draw` does, with a few limits.

        Cameras are plain: centred, with square pixels, MuJoCo's exposure, hard shadows and no antialiasing. All worlds
        have the first camera's clipping planes and the model's headlight. No light follows a target body.
        """
        worlds = len(cameras)
        # Batches come in all sizes and each takes a while to set up, so only powers of two are made.
        capacity = 1 << (worlds - 1).bit_length()
        near = float(cameras["near"][0])
        far = float(cameras["far"][0])
        batch = self._device_batch(capacity, size, near, far, style.shadows)
        batch.upload(state, cameras)
        images = batch.render(worlds)

        rgb_height = size.height if style.color else 0
        ids_height = size.height if style.ids else 0
        return Images(
            self._export(images.rgb)[:, :rgb_height],
            self._export(images.depth),
            self._export(images.ids)[:, :ids_height],
        )

    def _export(self, array: Any) -> Any:
        return wp.to_torch(array) if self.on_device else array.numpy()


def _compile_for_rendering(spec: mujoco.MjSpec, geom_count: int) -> mujoco.MjModel:
    """Compile the model with a camera that can be put anywhere, and a material for each geom that a world may edit."""
    spec = spec.copy()
    spec.worldbody.add_camera(name=_CAMERA_NAME)
    material_names = [f"warp/{geom_id}" for geom_id in range(geom_count)]
    for name in material_names:
        spec.add_material(name=name)
    model = spec.compile()
    model.geom_matid[:] = [model.material(name).id for name in material_names]
    return model


class _DeviceBatch:
    """The model, data and render context on the device for up to `capacity` worlds, at one image size."""

    def __init__(
        self, render_model: mujoco.MjModel, capacity: int, size: Size, near: float, far: float, shadows: bool
    ) -> None:
        self._size = size
        self._camera_id = render_model.camera(_CAMERA_NAME).id
        self._host_model = copy.copy(render_model)
        # MuJoCo gives the clipping planes as multiples of the model's extent.
        self._host_model.vis.map.znear = near / render_model.stat.extent
        self._host_model.vis.map.zfar = far / render_model.stat.extent
        self._model = mjw.put_model(self._host_model, dict.fromkeys(_PER_WORLD_FIELDS, capacity))
        self._data = mjw.make_data(self._host_model, capacity, nconmax=1, njmax=1)
        self._context = mjw.create_render_context(
            self._host_model,
            capacity,
            cam_res=tuple(size),
            render_rgb=True,
            render_depth=True,
            render_seg=True,
            use_shadows=shadows,
            cam_active=[self._camera_id],
            use_precomputed_rays=False,
            render_skybox=True,
        )

    def upload(self, state: VisualState, cameras: np.ndarray) -> None:
        """Copy a visual state and its (worlds,) `CAMERA` records into the first worlds of the batch."""
        self._upload_geoms(state.geoms, state.body_poses)
        self._upload_lights(state.lights, state.body_poses)
        self._upload_cameras(cameras)

    def _upload_geoms(self, geoms: np.ndarray, body_poses: np.ndarray) -> None:
        geom_ids = geoms["id"][0]
        body_ids = geoms["body_id"][0]
        geom_poses = poses.from_frame(body_poses[:, body_ids], poses.pose(geoms["pos"], geoms["quat"]))
        _assign(self._data.geom_xpos, [geom_ids], geom_poses[..., :3])
        _assign(self._data.geom_xquat, [geom_ids], geom_poses[..., 3:])
        _assign(self._model.geom_size, [geom_ids], geoms["size"])
        _assign(self._model.geom_rgba, [geom_ids], geoms["rgba"])

        material_ids = self._host_model.geom_matid[geom_ids]
        _assign(self._model.mat_texid, [material_ids, _RGB_ROLE], geoms["texture"])
        for field in _MATERIAL_FIELDS:
            _assign(getattr(self._model, f"mat_{field}"), [material_ids], geoms[field])

    def _upload_lights(self, lights: np.ndarray, body_poses: np.ndarray) -> None:
        # The headlight is left out, since Warp's is the same in every world.
        lights = lights[:, lights["body_id"][0] != NOTHING]
        light_ids = active_light_ids(self._host_model)
        mount_poses = body_poses[:, lights["body_id"][0]]
        quats = np.where(lights["rotates_with_body"][..., None], mount_poses[..., 3:], _IDENTITY_QUAT)
        _assign(self._data.light_xpos, [light_ids], mount_poses[..., :3] + poses.rotate(quats, lights["pos"]))
        _assign(self._data.light_xdir, [light_ids], poses.rotate(quats, lights["dir"]))
        for field in _LIGHT_FIELDS:
            _assign(getattr(self._model, f"light_{field}"), [light_ids], lights[field])

    def _upload_cameras(self, cameras: np.ndarray) -> None:
        fovy = 2 * np.arctan(self._size.height / 2 / cameras["focal"][:, 1])
        _assign(self._data.cam_xpos, [self._camera_id], cameras["pose"][:, :3])
        _assign(self._data.cam_xmat, [self._camera_id], poses.as_matrix(cameras["pose"][:, 3:]))
        _assign(self._model.cam_fovy, [self._camera_id], np.degrees(fovy))

    def render(self, worlds: int) -> Images:
        """Draw the batch, and return the images of its first `worlds` as new Warp arrays."""
        context = self._context
        mjw.refit_bvh(self._model, self._data, context)
        mjw.render(self._model, self._data, context)

        shape = (worlds, self._size.height, self._size.width)
        images = Images(wp.empty((*shape, 3), wp.uint8), wp.empty(shape, wp.float32), wp.empty(shape, wp.int32))
        # The depth comes from the raw buffer, since `mjw.get_depth` would clamp it.
        wp.launch(_unpack_images, shape, [context.rgb_data, context.depth_data, context.seg_data], list(images))
        return images


def _assign(device_array: Any, index: list[Any], values: np.ndarray) -> None:
    """Set `device_array[world, *index]` to `values[world]`, for each world that `values` has."""
    host_array = device_array.numpy()
    host_array[: len(values)][:, *index] = values
    device_array.assign(host_array)


@wp.kernel  # type: ignore[untyped-decorator]
def _unpack_images(
    packed_colors: wp.array2d[wp.uint32],
    flat_depths: wp.array2d[wp.float32],
    hit_objects: wp.array2d[wp.vec2i],
    rgb: wp.array4d[wp.uint8],
    depth: wp.array3d[wp.float32],
    ids: wp.array3d[wp.int32],
) -> None:
    """Convert the render context's flat buffers to images, with one thread for each pixel.

    Args:
        packed_colors: (worlds, pixels) colours, with blue in the lowest byte, then green and red.
        flat_depths: (worlds, pixels) depths in metres.
        hit_objects: (worlds, pixels) pairs of an object's id, which is -1 for the background, and its type.
        rgb: The output (worlds, height, width, 3) colours.
        depth: The output (worlds, height, width) depths.
        ids: The output (worlds, height, width) geom ids + 1.
    """
    world, row, column = wp.tid()
    pixel = row * depth.shape[2] + column
    for channel in range(3):
        rgb[world, row, column, channel] = wp.uint8(packed_colors[world, pixel] >> wp.uint32(16 - 8 * channel))
    depth[world, row, column] = flat_depths[world, pixel]
    ids[world, row, column] = hit_objects[world, pixel][0] + 1
