"""The 3D scene of an arm task, drawn by mjviser. Positions are in metres, in the world frame."""

import copy
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import mujoco
import numpy as np
from mjviser import ViserMujocoScene

from manipkit.geometry import poses
from manipkit.render.splats.scan import LOG_OPACITY
from manipkit.robots.gripper import CLOSED, OPEN
from manipkit.scene.bodies import Body
from manipkit.scene.scan import PlacedScan
from manipkit.scene.shapes import Marker
from manipkit.tabletop.sim import TabletopSim
from manipkit.tabletop.task import TabletopTask
from manipkit.viewer.colors import srgb_to_linear
from manipkit.viewer.page import Page
from manipkit.viewer.robot_meshes_view import RobotMeshesView
from manipkit.viewer.scene_view import SceneView
from manipkit.world.world import World

# The corners of the box that handles are kept in.
_ROOM_MIN = (-3, -3, 0)
_ROOM_MAX = (3, 3, 3)
_GOAL_GREEN = (50, 215, 80)


@runtime_checkable
class MarksGoal(Protocol):
    """A task that says where its goal is. In any other, the goal is a marker, or a fixed object named `goal`."""

    def goal_position(self, state: np.ndarray) -> np.ndarray:
        """Give the (worlds, 3) position to mark."""


class ArmSceneView(SceneView):
    """Shows an arm, its objects, its goal, and the scan of a real room if the task has one."""

    def __init__(self, page: Page, world: World, task: TabletopTask) -> None:
        self._page = page
        self._world = world
        workcell = task.dynamics.workcell
        self._goal_body = _find_goal_body(task)

        # The view changes colours and each episode's sizes, so it needs a model of its own.
        self._model = copy.copy(workcell.model)
        for rgba in (self._model.geom_rgba, self._model.mat_rgba):
            rgba[:, :3] = srgb_to_linear(rgba[:, :3])
        self._robot_meshes_view = None
        if workcell.camera_rig.robot_meshes:
            self._robot_meshes_view = RobotMeshesView(page, workcell.camera_rig.robot_meshes, self._model)
        self._data = mujoco.MjData(self._model)
        self._scene = ViserMujocoScene(page.server, self._model, num_envs=1)
        self._goal_marker = page.scene.add_icosphere(
            "/goal", radius=0.02, color=_GOAL_GREEN, opacity=0.6, cast_shadow=False
        )
        if workcell.camera_rig.scan:
            _add_scan(page, workcell.camera_rig.scan)

        self._goal_handle: _PositionHandle | None = None
        self._tool_handle: _PositionHandle | None = None
        self._gripper_checkbox: Any = None

        overview = task.scene.cameras["overview"]
        page.set_camera(overview["eye"], overview["target"])

    @property
    def _task(self) -> TabletopTask:
        """The world's present task, which tuning replaces."""
        assert isinstance(self._world.task, TabletopTask)
        return self._world.task

    def reset(self) -> None:
        """Rebuild the meshes with this episode's sizes, and move the handles to its goal and tool."""
        state = self._world.state
        model_parameters = self._task.dynamics.variation.parameters(state)
        if model_parameters:
            for (field, index), values in model_parameters.items():
                getattr(self._model, field)[index] = values[0]
            self._scene.rebuild_visual_handles()

        if self._goal_handle is not None:
            self._goal_handle.move_to(self._goal_position())
        if self._tool_handle is not None:
            tool_pose = self._task.arm.tcp_pose(state)[0]
            self._tool_handle.move_to(tool_pose[:3])
            self._tool_handle.gizmo.wxyz = tool_pose[3:]
        if self._gripper_checkbox is not None:
            self._gripper_checkbox.value = False

    def update(self) -> None:
        """Pose the bodies and the goal's marker."""
        (state,) = self._world.state
        self._data.qpos = state["qpos"]
        self._data.mocap_pos = state["mocap"][:, :3]
        self._data.mocap_quat = state["mocap"][:, 3:]
        mujoco.mj_kinematics(self._model, self._data)

        goal = self._goal_position()
        self._goal_marker.visible = not np.isnan(goal).any()
        self._goal_marker.position = np.nan_to_num(goal)
        self._scene.update_from_mjdata(self._data)
        if self._robot_meshes_view:
            self._robot_meshes_view.update(self._data)

    def add_goal_controls(self, on_move: Callable[[], None]) -> None:
        """Add a handle on the goal, if the goal is a body that can be placed."""
        goal_body = self._goal_body
        if goal_body is None:
            return
        # Without a gripper an object can only be pushed, so its goal stays on the table.
        movable_axes = (True, True, self._task.robot.tool.fingers is not None)

        def move_goal() -> None:
            sim = self._world.sim
            assert isinstance(sim, TabletopSim)
            assert self._goal_handle is not None
            position = np.where(movable_axes, self._goal_handle.gizmo.position, self._goal_position())
            sim.physics.mocap_pos[0, goal_body.mocap_index] = position
            sim.adopt_edited_state()
            on_move()

        self._goal_handle = _PositionHandle(
            self._page, "Goal", move_goal, disable_rotations=True, active_axes=movable_axes
        )

    def add_teleoperation_controls(self, on_input: Callable[[], None]) -> None:
        """Add a handle for the tool's target pose, and a checkbox and a hotkey for the gripper."""
        page = self._page
        self._tool_handle = _PositionHandle(page, "Tool", on_input, disable_rotations=not self._task.robot.rotates_tcp)
        if not self._task.arm.has_gripper:
            return

        def toggle_gripper(_event: Any) -> None:
            self._gripper_checkbox.value = not self._gripper_checkbox.value
            on_input()

        self._gripper_checkbox = page.gui.add_checkbox("Gripper closed", False, hint="G toggles the gripper.")
        page.on_user_event(self._gripper_checkbox.on_update, lambda _: on_input())
        hotkey = page.gui.add_command("Toggle the gripper", hotkey="G")
        page.on_user_event(hotkey.on_trigger, toggle_gripper)

    def teleoperation_action(self) -> np.ndarray:
        """Return the (1, action size) action, in the task's action mode, that moves the tool towards its handle."""
        assert self._tool_handle is not None
        gizmo = self._tool_handle.gizmo
        target_pose = poses.pose(gizmo.position, gizmo.wxyz)
        is_closed = self._gripper_checkbox is not None and self._gripper_checkbox.value
        width = CLOSED if is_closed else OPEN
        return self._task.arm.action_towards(self._world.state, target_pose[None], np.array([width]))

    def _goal_position(self) -> np.ndarray:
        """Return the goal's (3,) position, or NaN if the task has no goal to mark."""
        task = self._task
        state = self._world.state
        if isinstance(task, MarksGoal):
            return task.goal_position(state)[0]
        if self._goal_body is not None:
            return self._goal_body.position(state)[0]
        return np.full(3, np.nan)


def _find_goal_body(task: TabletopTask) -> Body | None:
    for thing in task.scene.objects:
        if isinstance(thing, Marker) or (thing.name == "goal" and not thing.is_free):
            return thing
    return None


class _PositionHandle:
    """A position that a person can drag in the scene or type in the panel. The two stay in step."""

    def __init__(self, page: Page, label: str, on_move: Callable[[], None], **gizmo_options: Any) -> None:
        self.gizmo = page.scene.add_transform_controls(f"/{label}", scale=0.15, depth_test=False, **gizmo_options)
        self._field = page.gui.add_vector3(label, (0, 0, 0), min=_ROOM_MIN, max=_ROOM_MAX, step=0.001)

        def accept(position: Any) -> None:
            self.move_to(np.clip(position, _ROOM_MIN, _ROOM_MAX))
            on_move()

        page.on_user_event(self.gizmo.on_update, lambda _: accept(self.gizmo.position))
        page.on_user_event(self._field.on_update, lambda _: accept(self._field.value))

    def move_to(self, position: Any) -> None:
        if not np.array_equal(position, self.gizmo.position):
            self.gizmo.position = position
        if not np.array_equal(position, self._field.value):
            self._field.value = tuple(np.round(position, 3).tolist())


def _add_scan(page: Page, placed: PlacedScan) -> None:
    """Show a scan's Gaussian splats, in colours that do not depend on the viewing direction."""
    scan = placed.scan
    centers = placed.scale * scan.centers
    axes = placed.scale * scan.axes
    log_opacities = scan.shapes[:, LOG_OPACITY:]
    constant_harmonic = scan.harmonics[:, 0]
    colors = 0.5 + constant_harmonic / (2 * np.pi**0.5)
    page.scene.add_gaussian_splats(
        "/scan",
        centers=centers,
        covariances=axes.mT @ axes,
        rgbs=colors.clip(0, 1),
        opacities=np.exp(log_opacities),
        position=placed.pose[:3],
        wxyz=placed.pose[3:],
    )
