"""Renders colour, depth and segmentation images of a batch of worlds on the CPU."""

import contextlib
import functools
import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import mujoco
import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial import scene
from manipkit.render.spatial.assets import Assets, pack_assets
from manipkit.render.spatial.backdrop import Backdrop
from manipkit.render.spatial.cameras import CameraChoice, read_cameras
from manipkit.render.spatial.canvas import CanvasPool, CanvasSpec
from manipkit.render.spatial.frame import Options
from manipkit.render.spatial.records import CAMERA, PLANE
from manipkit.render.spatial.scratch import CELL_COUNT
from manipkit.render.spatial.shadows import make_shadow_cameras, occupied_bounds
from manipkit.render.spatial.tiles import Worlds, draw_images
from manipkit.runtime import buffers
from manipkit.runtime.errors import UsageError, check_count
from manipkit.runtime.lanes import LANE_COUNT
from manipkit.runtime.threads import map_rows
from manipkit.schema.sizes import MAX_IMAGE_SIDE, Size

_MIN_PIXELS_PER_THREAD = 200_000  # Fewer take less time to draw than a thread takes to wake.
_COLOR_MESH_TOLERANCE_PX = 0.57  # No vertex then moves by more than a pixel.
# A mesh in a shadow map may be off by as many texels as `shadows.visibility` lifts a point off its surface.
_SHADOW_MAP_OPTIONS = Options(
    color=False, depth=True, ids=False, soft_shadows=False, antialias=False, mesh_tolerance_px=2.5
)
_MAX_KEPT_PIXELS = 12_000_000  # Of one camera in one thread. Their canvases take about 130 MB.
_MAX_FAR_M = 1e9  # The kernels give a ray that hits nothing a finite depth, which must lie beyond the far plane.
_MIN_SHADOW_MAP_SIDE = 512
_MAX_SHADOW_MAP_SIDE = 2048
_NO_BACKDROP = np.empty((0, 0, CELL_COUNT, LANE_COUNT), np.int32)


class Images(NamedTuple):
    """The images that a camera gives. Each is sampled at the pixels' centres, and its row 0 is at the top.

    In a batch, each array has a leading axis of worlds.

    Attributes:
        rgb: (height, width, 3) uint8 colours.
        depth: (height, width) float32 distances along the camera's axis, in metres. A pixel is 0 where nothing lies
            between the near and the far plane.
        ids: (height, width) int32 segmentation: the geom's id + 1, or 0 for the background.
    """

    rgb: np.ndarray
    depth: np.ndarray
    ids: np.ndarray


@dataclass
class VisualState:
    """The visual state of a batch of worlds: all that may differ between their images, apart from the cameras.

    Edit the arrays freely before drawing, for example to randomise each world's appearance.

    Attributes:
        body_poses: (worlds, bodies, 7) poses in the world frame: x, y, z in metres, then a wxyz quaternion.
        geoms: (worlds, slots) `GEOM` records, one for each geom of a group that is drawn.
        lights: (worlds, lights) `LIGHT` records. Those that cast shadows come first, and the headlight comes last.
        scan_gain: (worlds, 3) factors on the red, green and blue of a Gaussian-splat scan. A scan's lighting is baked
            into its colours, so `lights` do not affect it.
    """

    body_poses: np.ndarray
    geoms: np.ndarray
    lights: np.ndarray
    scan_gain: np.ndarray


class Style(NamedTuple):
    """Which images are drawn, and how.

    Attributes:
        color: Whether to draw the colour images.
        depth: Whether to draw the depth images.
        ids: Whether to draw the segmentation images.
        shadows: Whether the lights that have `casts_shadows` cast them. If the first light has a softness, only that
            light does, and there is contact shading too.
        antialias: Whether edges and textures are smoothed in the colour images.
        backdrop: What is seen in place of the sky, and of the geoms that have `shows_backdrop`.
    """

    color: bool = True
    depth: bool = True
    ids: bool = True
    shadows: bool = False
    antialias: bool = False
    backdrop: Backdrop | None = None


class Renderer:
    """Draws the geoms and sites of groups 0 to 2 of a MuJoCo model, with no GL.

    `render` draws an `MjData` from one of the model's cameras. For a batch whose worlds differ in appearance, or for
    other cameras, make a `VisualState`, edit it, and pass it to `draw`.

    Attributes:
        model: The model. Its meshes and textures are read once, and its geoms, materials and lights by `refresh`.
    """

    def __init__(self, model: mujoco.MjModel, assets: Assets | None = None, proxy_ids: Sequence[int] = ()) -> None:
        """Read the model.

        Args:
            model: The model to draw.
            assets: The model's meshes and textures followed by others, if visual states will use those others too.
            proxy_ids: Simple geoms of hidden groups, which cast soft shadows in place of their bodies' other geoms.

        Raises:
            UsageError: If the model shows something that cannot be drawn, such as a height field or a flex.
        """
        scene.check_features(model)
        self.model = model
        self._assets = assets or pack_assets(model)
        self._proxy_ids = np.array(proxy_ids, int)
        self._canvases = CanvasPool()
        self.refresh()

    def refresh(self) -> None:
        """Read the model's geoms, materials and lights again, so that edits to them are drawn."""
        self._geoms = scene.read_geoms(self.model)
        if len(self._proxy_ids):
            self._geoms = scene.with_proxies(self.model, self._geoms, self._proxy_ids)
        self._lights = scene.read_lights(self.model)

    def geom_slots(self, geom_ids: int | np.ndarray) -> np.ndarray:
        """Return the index of each geom in one world's row of `VisualState.geoms`, or -1 if its group is not drawn."""
        slot_by_id = np.full(self.model.ngeom, -1)
        slot_by_id[self._geoms["id"]] = np.arange(len(self._geoms))
        return slot_by_id[geom_ids]

    def visual_state(self, body_poses: np.ndarray) -> VisualState:
        """Make a visual state in which every world has its own copy of the model's geoms and lights.

        Args:
            body_poses: (worlds, bodies, 7) poses in the world frame: x, y, z in metres, then a wxyz quaternion.
        """
        worlds = len(body_poses)
        geoms = _repeat_records(self._geoms, worlds)
        lights = _repeat_records(self._lights, worlds)
        return VisualState(body_poses, geoms, lights, np.ones((worlds, 3), np.float32))

    def render(
        self,
        data: mujoco.MjData | Sequence[mujoco.MjData],
        camera: CameraChoice = 0,
        width: int = 128,
        height: int = 128,
        *,
        near: float = 0.01,
        far: float = 10.0,
        shadows: bool = False,
        antialias: bool = False,
        sites: bool = True,
    ) -> Images:
        """Draw a simulation as it stood at the last `mj_forward`.

        Args:
            data: One simulation, or a sequence of them for a batch.
            camera: The name or id of a camera in the model, -1 for the default free camera, or a `mujoco.MjvCamera`.
            width: The images' width in pixels.
            height: The images' height in pixels.
            near: The depth of the near clipping plane, in metres.
            far: The depth of the far clipping plane, in metres.
            shadows: Whether the lights that have `castshadow` cast shadows.
            antialias: Whether edges and textures are smoothed in the colour image.
            sites: Whether sites are drawn. They are not solid, so they appear only in the colour image.

        Returns:
            The colour, depth and segmentation images. They have a leading axis only if `data` is a sequence.

        Raises:
            UsageError: If the camera is unknown or orthographic, or a size or depth is out of range.
        """
        batch = list(data) if isinstance(data, Iterable) else [data]
        if not batch or not all(map(self._is_own_data, batch)):
            raise UsageError("render takes an MjData of the renderer's own model, or a list of one or more.")
        style = Style(shadows=shadows, antialias=antialias)
        images = self.draw_data(batch, camera, Size(width, height), near, far, style, sites)
        if isinstance(data, mujoco.MjData):
            return Images(images.rgb[0], images.depth[0], images.ids[0])
        return images

    def _is_own_data(self, data: object) -> bool:
        sizes = (self.model.nbody, self.model.ngeom)
        return isinstance(data, mujoco.MjData) and (len(data.xpos), len(data.geom_xpos)) == sizes

    def draw_data(
        self,
        batch: list[mujoco.MjData],
        camera: CameraChoice,
        size: Size,
        near: float,
        far: float,
        style: Style,
        sites: bool,
    ) -> Images:
        """Draw a batch of simulations in any style. `render` describes the other arguments."""
        check_count("width", size.width, 1, MAX_IMAGE_SIDE)
        check_count("height", size.height, 1, MAX_IMAGE_SIDE)
        if not 0 < near < far:
            raise UsageError(f"near must be above 0 and below far, but near is {near} and far is {far}.")
        cameras = read_cameras(self.model, batch, camera, size, near, min(far, _MAX_FAR_M))
        self.refresh()
        state = self.visual_state(np.array([poses.pose(data.xpos, data.xquat) for data in batch]))
        name = camera if isinstance(camera, str | int) else "free"

        site_geoms = scene.read_sites(self.model, batch) if sites and self.model.nsite else None
        if site_geoms is None or not site_geoms.size:
            return self.draw(state, cameras, size, style, name)
        geoms = buffers.join_records(state.geoms, site_geoms)
        with_sites = self.draw(replace(state, geoms=geoms), cameras, size, style._replace(depth=False, ids=False), name)
        if not (style.depth or style.ids):
            return with_sites
        return self.draw(state, cameras, size, style._replace(color=False), name)._replace(rgb=with_sites.rgb)

    def draw(
        self, state: VisualState, cameras: np.ndarray, size: Size, style: Style, fixed_camera: Hashable = None
    ) -> Images:
        """Draw each world from its own camera.

        Args:
            state: The visual state of the worlds.
            cameras: (worlds,) `CAMERA` records, as `make_cameras` makes them.
            size: The images' size in pixels.
            style: Which images to draw, and how.
            fixed_camera: A name for these cameras, if they stand still. Their images are then kept, and the next call
                with that name redraws only what has changed. It gives the same pixels, sooner.

        Returns:
            A batch of images. Those that were not asked for have a height of 0.
        """
        worlds = len(cameras)
        width, height = size
        images = Images(
            buffers.empty((worlds, height if style.color else 0, width, 3), np.uint8),
            buffers.empty((worlds, height if style.depth else 0, width), np.float32),
            buffers.empty((worlds, height if style.ids else 0, width), np.int32),
        )
        has_shadows = style.color and style.shadows
        is_soft = has_shadows and bool((state.lights["softness"][:, :1] > 0).any())
        tolerance = 0.0 if style.depth or style.ids else _COLOR_MESH_TOLERANCE_PX
        options = Options(style.color, style.depth, style.ids, is_soft, style.color and style.antialias, tolerance)
        spec = CanvasSpec(size, options, state.geoms.shape[1], state.lights.shape[1])
        draw_rows = functools.partial(self._draw_rows, spec, style.backdrop, fixed_camera, has_shadows and not is_soft)

        rgb_rows = images.rgb.reshape(*images.rgb.shape[:2], 3 * width)
        outputs = (rgb_rows, images.depth.view(np.uint8), images.ids.view(np.uint8))
        rows = (np.arange(worlds), state.geoms, state.lights, state.body_poses, cameras, *outputs)
        map_rows(draw_rows, *rows, min_rows_per_thread=math.ceil(_MIN_PIXELS_PER_THREAD / (width * height)))
        return images

    def _draw_rows(
        self,
        spec: CanvasSpec,
        backdrop: Backdrop | None,
        fixed_camera: Hashable,
        has_hard_shadows: bool,
        numbers: np.ndarray,
        geoms: np.ndarray,
        lights: np.ndarray,
        body_poses: np.ndarray,
        cameras: np.ndarray,
        *outputs: np.ndarray,
    ) -> None:
        """Draw one thread's share of a batch. `numbers` are its worlds' indices in the whole batch."""
        count = len(cameras)
        # The frames of one episode, or worlds that have the same camera, do best to follow each other on one canvas.
        shares_canvas = fixed_camera is None or cameras[:1].tobytes() == cameras[-1:].tobytes()
        name = (fixed_camera, backdrop, numbers[:1].tobytes())
        tiled_backdrop = backdrop.tiled(spec.size) if backdrop else _NO_BACKDROP
        is_too_large = count * math.prod(spec.size) > _MAX_KEPT_PIXELS

        with self._canvases.borrow(
            name, spec, 1 if shares_canvas or has_hard_shadows or is_too_large else count
        ) as memory:
            draw = functools.partial(draw_images, self._assets, spec.options, tiled_backdrop, *memory, *spec.size)
            if not has_hard_shadows:
                draw(_without_shadow_maps(geoms, lights, body_poses, cameras), outputs)
                return
            # One world is drawn at a time, since its shadow maps are far larger than its image.
            for row in (slice(world, world + 1) for world in range(count)):
                with self._shadow_maps(spec.size, geoms[row], lights[row], body_poses[row]) as maps:
                    world = Worlds(geoms[row], lights[row], body_poses[row], cameras[row], *maps)
                    draw(world, tuple(output[row] for output in outputs))

    @contextlib.contextmanager
    def _shadow_maps(
        self, size: Size, geoms: np.ndarray, lights: np.ndarray, body_poses: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For a batch of one world, lend a camera, its depth image and its bounds for each light that casts shadows."""
        side = min(max(2 * max(size), _MIN_SHADOW_MAP_SIDE), _MAX_SHADOW_MAP_SIDE)
        cameras = make_shadow_cameras(
            geoms[0], lights[lights["casts_shadows"]], self._assets.meshes, body_poses[0], side
        )
        count = len(cameras)
        casters = _repeat_records(geoms[0], count)
        casters["rgba"][casters["type"] == PLANE] = 0  # A floor or a wall would fill the map, and shade nothing.
        worlds = _without_shadow_maps(casters, _repeat_records(lights[0], count), body_poses.repeat(count, 0), cameras)

        spec = CanvasSpec(Size(side, side), _SHADOW_MAP_OPTIONS, geoms.shape[1], lights.shape[1])
        with self._canvases.borrow("shadow maps", spec, count) as (canvases, scratch):
            no_outputs = (np.empty((count, 0, 0), np.uint8),) * 3  # The maps are read where they are drawn.
            draw_images(self._assets, spec.options, _NO_BACKDROP, canvases, scratch, side, side, worlds, no_outputs)
            bounds = occupied_bounds(canvases.tiles["is_blank"] == 0, side)
            yield cameras[None], canvases.depth.view(np.float32)[None], bounds[None]


def _without_shadow_maps(geoms: np.ndarray, lights: np.ndarray, body_poses: np.ndarray, cameras: np.ndarray) -> Worlds:
    count = len(cameras)
    no_maps = np.empty((count, 0, 0, 0), np.float32)
    return Worlds(geoms, lights, body_poses, cameras, np.empty((count, 0), CAMERA), no_maps, no_maps)


def _repeat_records(records: np.ndarray, count: int) -> np.ndarray:
    """Stack `count` copies of a row of records. They are copied as bytes, since NumPy would copy a field at a time."""
    repeated = buffers.empty((count, records.nbytes), np.uint8)
    repeated[:] = records.view(np.uint8)
    return repeated.view(records.dtype)
