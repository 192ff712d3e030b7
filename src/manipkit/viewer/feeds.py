"""What a visual task's cameras see."""

import numpy as np

from manipkit.schema.trees import named_leaves
from manipkit.sensors.modes import world_points
from manipkit.viewer import colours
from manipkit.viewer.page import Page
from manipkit.world.arm.task import ArmTask
from manipkit.world.task import Task

_CHANNELS = ("colour", "depth", "segmentation")
_FARTHEST_M, _POINTS_EACH = 1.5, 8000


def is_visual(task: Task) -> bool:
    return any(len(signal.shape) > 1 for _, signal in named_leaves(task.observation))


class PlanarFeed:
    def __init__(self, page: Page, task: Task) -> None:
        ((name, self._feed),) = task.camera_streams(None).items()
        self._image = page.gui.add_image(np.zeros((1, 1, 3), np.uint8), label=name, format="png")

    def show(self, state: np.ndarray) -> None:
        self._image.image = self._feed.draw(state)[0]


class ArmFeeds:
    def __init__(self, page: Page, task: ArmTask) -> None:
        self._observer = task.observer
        self._channel = page.gui.add_dropdown("Show", _CHANNELS)
        self._has_cloud = page.gui.add_checkbox("Point cloud", "pointcloud" in task.settings.obs_mode)
        for control in self._channel, self._has_cloud:
            page.when(control.on_update, lambda _: self.show(self._state))
        blank = np.zeros((1, 1, 3), np.uint8)
        self._images = {name: page.gui.add_image(blank, label=name, format="jpeg") for name in task.observer.cameras}
        self._cloud = page.scene.add_point_cloud("/cloud", blank[0] * 1.0, blank[0], point_size=0.006, visible=False)

    def show(self, state: np.ndarray) -> None:
        self._state, observer, clouds = state, self._observer, []
        scene, vision = observer.scene(state), observer.vision
        for name, camera in observer.cameras.items():
            lenses = vision.lenses(scene, name, camera)
            rgb, depth, ids = vision.shoot(scene, lenses, camera, ids=True)
            if self._channel.value == "depth":
                rgb = colours.of_depth(depth, _FARTHEST_M)
            elif self._channel.value == "segmentation":
                rgb = colours.of_ids(np.r_[0, vision.renderer.model.geom_bodyid + 1][ids])
            self._images[name].image = rgb[0].copy()
            if self._has_cloud.value:
                near = np.flatnonzero((depth > 0) & (depth < _FARTHEST_M))
                chosen = near[:: len(near) // _POINTS_EACH + 1]
                clouds.append((world_points(lenses, depth).reshape(-1, 4)[chosen, :3], rgb.reshape(-1, 3)[chosen]))
        if clouds:
            self._cloud.points, self._cloud.colors = map(np.concatenate, zip(*clouds, strict=True))
        self._cloud.visible = bool(clouds)
