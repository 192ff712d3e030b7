"""Places a scan in the world, and draws it together with the geoms."""

import collections
import dataclasses
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from manipkit.geometry import poses
from manipkit.render.spatial.records import ALPHA
from manipkit.render.spatial.renderer import Images, Renderer, Style, VisualState
from manipkit.render.splats.blending import blend_unoccluded, composite
from manipkit.render.splats.projection import Footprints, project
from manipkit.render.splats.records import SCAN_CAMERA
from manipkit.render.splats.scan import RADIUS, Scan
from manipkit.schema.sizes import Size

_CACHE_BYTES = 512 << 20
_STALE_AFTER_DRAWS = 50
_GROUND_TOLERANCE_M = 0.015
_BURIED_DEPTH_M = 0.1

# The user is warned if the buried splats are more than this share of the scan, and more than this number.
_BURIED_WARNING_SHARE = 0.25
_BURIED_WARNING_COUNT = 100


class _View(NamedTuple):
    """The scan as one camera sees it."""

    footprints: Footprints
    unoccluded: np.ndarray | None  # The tiles of `blend_unoccluded`, which only a cached view has.


class _CacheEntry(NamedTuple):
    view: _View
    nbytes: int
    last_draw: int


class ScanCompositor:
    """A scan at its pose in the world, which is composited with a renderer's images of the geoms."""

    def __init__(
        self,
        scan: Scan,
        pose: np.ndarray,
        scale: float,
        hidden_geom_ids: np.ndarray,
        floor_geom_id: int,
        ground_heights: Sequence[float],
    ) -> None:
        """Place the scan, and warn if much of it lies buried under the floor.

        Args:
            scan: The splats.
            pose: (7,) pose of the scan's frame in the world: x, y, z in metres, then a wxyz quaternion.
            scale: The metres in one of the scan's units.
            hidden_geom_ids: The geoms that the scan stands in for, which are not drawn.
            floor_geom_id: The geom at z = 0. A scanned floor lies on both sides of it, so it hides only the splats
                that are well beneath it.
            ground_heights: The heights, in metres, of the surfaces that things stand on. Flat splats at these heights
                do not cover what stands there.
        """
        self._pose = pose
        self._scale = scale
        self._hidden_geom_ids = hidden_geom_ids
        self._floor_label = floor_geom_id + 1  # Its value in a segmentation image.

        _, _, world_z = poses.as_matrix(pose[3:])
        up = (scale * world_z).astype(np.float32)
        heights = pose[2] + np.einsum("nk,k", scan.centers, up)
        vertical_deviations = np.linalg.norm(np.einsum("nak,k->na", scan.axes, up), axis=1)
        is_near_ground = (np.abs(heights[:, None] - ground_heights) < _GROUND_TOLERANCE_M).any(axis=1)
        self._is_ground = is_near_ground & (vertical_deviations < _GROUND_TOLERANCE_M)
        self._scan = scan if floor_geom_id in hidden_geom_ids else _hide_buried_splats(scan, heights)

        # By the bytes of their cameras, with the least recently used first.
        self._cache = collections.OrderedDict[bytes, _CacheEntry]()
        self._cached_bytes = 0
        self._draw_count = 0

    def draw(
        self, renderer: Renderer, state: VisualState, cameras: np.ndarray, size: Size, style: Style, is_fixed: bool
    ) -> Images:
        """Draw the geoms and the scan together.

        Args:
            renderer: The renderer that draws the geoms.
            state: The visual state of the worlds. The geoms that the scan stands in for are made transparent in it.
            cameras: (worlds,) `CAMERA` records.
            size: The images' size in pixels.
            style: How to draw. Depth and segmentation are always drawn, since compositing needs them.
            is_fixed: Whether the cameras stay still, so that their views of the scan are worth caching.

        Returns:
            A batch of images. Where the splats stop more than half the light, the depth is theirs and the id is 0.
        """
        self._draw_count += 1
        style = style._replace(depth=True, ids=True)
        alphas = state.geoms["rgba"][..., ALPHA]
        alphas[np.isin(state.geoms["id"], self._hidden_geom_ids)] = 0
        images = renderer.draw(state, cameras, size, style)

        opaque_images = None
        if images.rgb.size and ((alphas > 0) & (alphas < 1)).any():
            opaque_state = dataclasses.replace(state, geoms=state.geoms.copy())
            opaque_state.geoms["rgba"][alphas < 1, ALPHA] = 0
            opaque_images = renderer.draw(opaque_state, cameras, size, style)

        scan_cameras = self._to_scan_frame(cameras, size)
        for world in range(len(cameras)):
            view = self._view(scan_cameras[world : world + 1], size, is_fixed)
            image = _select_world(images, world)
            gain = state.scan_gain[world]
            if opaque_images is None:
                self._composite(image, view, gain)
            else:
                transparency = np.zeros(renderer.model.ngeom + 1, np.float32)
                transparency[state.geoms["id"][world] + 1] = 1 - alphas[world]
                self._composite_translucent(image, _select_world(opaque_images, world), transparency, view, gain)
        return images

    def _composite(self, image: Images, view: _View, gain: np.ndarray) -> None:
        composite(image, view.footprints, view.unoccluded, gain, self._floor_label)

    def _composite_translucent(
        self, image: Images, opaque_image: Images, transparency: np.ndarray, view: _View, gain: np.ndarray
    ) -> None:
        """Composite the splats with one world's image, including those that show through a translucent geom.

        The opaque geoms' colours are composited twice: with the splats in front of those geoms, and with only the
        splats in front of the nearest geom of any opacity. The difference is what the splats between the two change.
        It is added to the image, scaled by the nearest geom's transparency.

        Args:
            image: The image of all geoms, which is updated.
            opaque_image: The image of the opaque geoms alone, which is overwritten.
            transparency: (geoms + 1,) values of 1 - alpha, by segmentation label.
            view: The scan, as this world's camera sees it.
            gain: (3,) factors on the splats' red, green and blue.
        """
        pixel_transparency = transparency[image.ids, None]
        front_splats_only = Images(opaque_image.rgb.copy(), image.depth.copy(), image.ids.copy())
        self._composite(image, view, gain)
        self._composite(opaque_image, view, gain)
        self._composite(front_splats_only, view, gain)
        change = opaque_image.rgb.astype(np.float32) - front_splats_only.rgb
        image.rgb[:] = (image.rgb + pixel_transparency * change).round().clip(0, 255)

    def _to_scan_frame(self, cameras: np.ndarray, size: Size) -> np.ndarray:
        """Convert `CAMERA` records to `SCAN_CAMERA` records."""
        camera_poses = poses.to_frame(self._pose, cameras["pose"])
        right, up, backward = np.moveaxis(self._scale * poses.as_matrix(camera_poses[:, 3:]), 2, 0)
        scan_cameras = np.empty(len(cameras), SCAN_CAMERA)
        scan_cameras["pos"] = camera_poses[:, :3] / self._scale
        scan_cameras["right"] = right
        scan_cameras["down"] = -up
        scan_cameras["forward"] = -backward
        scan_cameras["width"] = size.width
        scan_cameras["height"] = size.height
        for field in ("focal", "center", "near", "far"):
            scan_cameras[field] = cameras[field]
        return scan_cameras

    def _view(self, camera: np.ndarray, size: Size, is_fixed: bool) -> _View:
        """Return the view of a (1,) array of `SCAN_CAMERA`, from the cache if it is there."""
        key = camera.tobytes()
        if key in self._cache:
            view, nbytes, _ = self._cache.pop(key)
        else:
            footprints = project(self._scan, self._is_ground, camera)
            if not is_fixed or not self._make_room():
                return _View(footprints, None)
            unoccluded = blend_unoccluded(footprints, size)
            view = _View(footprints, unoccluded)
            nbytes = footprints.records.nbytes + footprints.rows.nbytes + unoccluded.nbytes
            self._cached_bytes += nbytes
        self._cache[key] = _CacheEntry(view, nbytes, self._draw_count)
        return view

    def _make_room(self) -> bool:
        """Evict stale views while the cache is over its limit, and return whether it can take another.

        A view that is still in use stays. Worlds are drawn in turn, so evicting the least recently used view would
        evict each one just before it is needed.
        """
        while self._cached_bytes > _CACHE_BYTES:
            oldest = next(iter(self._cache.values()))
            if self._draw_count - oldest.last_draw <= _STALE_AFTER_DRAWS:
                return False
            self._cache.popitem(last=False)
            self._cached_bytes -= oldest.nbytes
        return True


def _hide_buried_splats(scan: Scan, heights: np.ndarray) -> Scan:
    """Give the radius 0 to the splats that lie well beneath the floor, so that they are never drawn."""
    is_buried = heights < -_BURIED_DEPTH_M
    if not is_buried.any():
        return scan
    if is_buried.sum() > max(_BURIED_WARNING_SHARE * len(is_buried), _BURIED_WARNING_COUNT):
        warnings.warn(
            f"{is_buried.mean():.0%} of the scan lies hidden beneath the floor. "
            "Raise the scan with splat_pose, or set splat_hides=floor.",
            stacklevel=1,
        )
    spheres = scan.spheres.copy()  # Others share the loaded scan.
    spheres[is_buried, RADIUS] = 0
    return dataclasses.replace(scan, spheres=spheres)


def _select_world(images: Images, world: int) -> Images:
    return Images(images.rgb[world], images.depth[world], images.ids[world])
