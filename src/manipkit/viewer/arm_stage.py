"""An arm task, drawn by mjviser."""

import copy
from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
from mjviser import ViserMujocoScene

from manipkit.geometry import poses
from manipkit.viewer.colours import lit
from manipkit.viewer.page import Page
from manipkit.viewer.stage import Stage
from manipkit.world.arm.scenery import Scenery
from manipkit.world.arm.sim import ArmSim
from manipkit.world.arm.task import GOAL, ArmTask
from manipkit.world.world import World

_ROOM = (-3, -3, 0), (3, 3, 3)
_GOAL_GREEN = (50, 215, 80)


class _Handle:
    """A point that can be dragged, or typed."""

    def __init__(self, page: Page, label: str, moved: Callable[[], None], **options: Any) -> None:
        self.gizmo = page.scene.add_transform_controls(f"/{label}", 0.15, depth_test=False, **options)
        self._field = page.gui.add_vector3(label, (0, 0, 0), min=_ROOM[0], max=_ROOM[1], step=0.001)

        def take(position: Any) -> None:
            self.put(np.clip(position, *_ROOM))
            moved()

        page.when(self.gizmo.on_update, lambda _: take(self.gizmo.position))
        page.when(self._field.on_update, lambda _: take(self._field.value))

    def put(self, position: Any) -> None:
        if not np.array_equal(position, self.gizmo.position):
            self.gizmo.position = position
        if not np.array_equal(position, self._field.value):
            self._field.value = tuple(np.round(position, 3).tolist())


def _add_scan(page: Page, scenery: Scenery) -> None:
    scan, (position, turn) = scenery.scan, np.split(scenery.pose, [3])
    axes, colours = scenery.scale * scan.shapes[:, :9].reshape(-1, 3, 3), 0.5 + scan.harmonics[:, 0] / (2 * np.pi**0.5)
    arrays = scenery.scale * scan.balls[:, :3], axes.mT @ axes, colours.clip(0, 1), np.exp(scan.shapes[:, 9:])
    page.scene.add_gaussian_splats("/scan", *arrays, position=position, wxyz=turn)


class ArmStage(Stage):
    def __init__(self, page: Page, world: World, task: ArmTask) -> None:
        self.world, self._page, self._task = world, page, task
        self._model = copy.copy(task.rig.model)
        for rgba in self._model.geom_rgba, self._model.mat_rgba:
            rgba[:, :3] = lit(rgba[:, :3])
        self._data, self._scene = mujoco.MjData(self._model), ViserMujocoScene(page.server, self._model, 1)
        self._marker = page.scene.add_icosphere("/goal", 0.02, _GOAL_GREEN, opacity=0.6, cast_shadow=False)
        self._goal: _Handle | None = None
        self._tool: _Handle | None = None
        self._closed: Any = None
        if task.scenery:
            _add_scan(page, task.scenery)
        overview = task.observer.known_cameras()["overview"]
        page.look(overview["eye"], overview["target"])

    def begin(self) -> None:
        state = self.world.state
        if parameters := self._task.parameters(state):
            for (field, index), values in parameters.items():
                getattr(self._model, field)[index] = values[0]
            self._scene.rebuild_visual_handles()
        if self._goal:
            self._goal.put(self._task.goal_position(state)[0])
        if self._tool:
            self._tool.put(state["tool_pose"][0, :3])
            self._tool.gizmo.wxyz = state["tool_pose"][0, 3:]
        if self._closed:
            self._closed.value = False

    def show(self) -> None:
        (state,), data = self.world.state, self._data
        data.qpos, data.mocap_pos, data.mocap_quat = state["qpos"], state["mocap"][:, :3], state["mocap"][:, 3:]
        mujoco.mj_kinematics(self._model, data)
        goal = self._task.goal_position(self.world.state)[0]
        self._marker.visible, self._marker.position = not np.isnan(goal).any(), np.nan_to_num(goal)
        self._scene.update_from_mjdata(data)

    def add_goal_controls(self, moved: Callable[[], None]) -> None:
        def move() -> None:
            sim, goal = self.world.sim, self._task.goal_position(self.world.state)[0]
            assert isinstance(sim, ArmSim)
            assert self._goal
            sim.physics.mocap_pos[0, self._task.rig.mocap(GOAL)] = np.where(axes, self._goal.gizmo.position, goal)
            sim.adopt_changes()
            moved()

        if self._task.has_goal_body:
            axes = (True, True, self._task.rig.has_gripper)  # What is only pushed stays on the table.
            self._goal = _Handle(self._page, "Goal", move, disable_rotations=True, active_axes=axes)

    def add_hand_controls(self, touched: Callable[[], None]) -> None:
        def toggle(_: Any) -> None:
            self._closed.value = not self._closed.value
            touched()

        page = self._page
        self._tool = _Handle(page, "Tool", touched, disable_rotations=not self._task.rotates)
        if self._task.rig.has_gripper:
            self._closed = page.gui.add_checkbox("Gripper closed", False, hint="G toggles it.")
            page.when(self._closed.on_update, lambda _: touched())
            page.when(page.gui.add_command("Toggle the gripper", hotkey="G").on_trigger, toggle)

    def wanted_action(self) -> np.ndarray:
        assert self._tool
        wanted = poses.pose(self._tool.gizmo.position, self._tool.gizmo.wxyz)[None]
        return self._task.action_towards(
            self.world.state, wanted, np.array([1 if self._closed and self._closed.value else -1])
        )
