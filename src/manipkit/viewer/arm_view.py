"""The 3D scene of an arm task, drawn by mjviser. Positions are in metres, in the world frame."""

import copy
from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

import mujoco
import numpy as np
from mjviser import ViserMujocoScene

from manipkit.geometry import poses
from manipkit.render.splats.scan import LOG_OPACITY
from manipkit.robots.arm import Arm
from manipkit.robots.gripper import CLOSED, OPEN
from manipkit.scene.arena import room_geom_ids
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
# These suit a UR5e, and shrink with the robot.
_HIDDEN_GROUP = 5
_GOAL_RADIUS_M = 0.02
_HANDLE_SIZE_M = 0.15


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
        # The room's walls and furniture would hide the table as the user's view goes round it.
        self._model.geom_group[room_geom_ids(self._model)] = _HIDDEN_GROUP
        self._robot_meshes_view = None
        if workcell.camera_rig.robot_meshes:
            self._robot_meshes_view = RobotMeshesView(page, workcell.camera_rig.robot_meshes, self._model)
        self._data = mujoco.MjData(self._model)
        self._scene = ViserMujocoScene(page.server, self._model, num_envs=1)
        self._goal_marker = page.scene.add_icosphere(
            "/goal", radius=_GOAL_RADIUS_M * task.robot.scale, color=_GOAL_GREEN, opacity=0.6, cast_shadow=False
        )
        if workcell.camera_rig.scan:
            _add_scan(page, workcell.camera_rig.scan)

        self._goal_handle: _PositionHandle | None = None
        self._tool_controls: _ToolControls | None = None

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
                if field == "geom_rgba":
                    self._model.geom_rgba[index, :3] = srgb_to_linear(values[0, ..., :3])
            self._scene.rebuild_visual_handles()

        if self._goal_handle is not None:
            self._goal_handle.move_to(self._goal_position())
        if self._tool_controls is not None:
            self._tool_controls.reset()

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
            self._page, "Goal", self._task.robot.scale, move_goal, disable_rotations=True, active_axes=movable_axes
        )

    def add_teleoperation_controls(self, on_input: Callable[[], None]) -> None:
        """Add a handle for the tool's target pose, a checkbox and a hotkey for the gripper, and a choice of arm."""
        self._tool_controls = _ToolControls(self._page, self._world, self._task, on_input)

    def teleoperation_action(self) -> np.ndarray:
        """Return the (1, action size) action, in the task's action mode, that moves the tool towards its handle."""
        assert self._tool_controls is not None
        return self._tool_controls.action()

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


class _ToolControls:
    """The controls with which a person drives one arm at a time. Any other arm stays where it was last sent."""

    # By the arm's name.
    _tcp_targets: dict[str, np.ndarray]
    _gripper_widths: dict[str, float]

    def __init__(self, page: Page, world: World, task: TabletopTask, on_input: Callable[[], None]) -> None:
        self._world = world
        self._arms = task.scene.arms
        self._driven = task.arm
        self._on_input = on_input

        if len(self._arms) > 1:
            dropdown = page.gui.add_dropdown("Arm", list(self._arms))
            page.on_user_event(dropdown.on_update, lambda _: self._drive(self._arms[dropdown.value]))
        robot = task.robot
        self._handle = _PositionHandle(page, "Tool", robot.scale, self._accept, disable_rotations=not robot.rotates_tcp)
        self._gripper_checkbox: Any = None
        if task.arm.has_gripper:
            self._gripper_checkbox = page.gui.add_checkbox("Gripper closed", False, hint="G toggles the gripper.")
            page.on_user_event(self._gripper_checkbox.on_update, lambda _: self._accept())
            hotkey = page.gui.add_command("Toggle the gripper", hotkey="G")
            page.on_user_event(hotkey.on_trigger, lambda _: self._toggle_gripper())

    def reset(self) -> None:
        """Have every arm hold the pose and the width with which the episode starts."""
        state = self._world.state
        self._tcp_targets = {}
        self._gripper_widths = {}
        for name, arm in self._arms.items():
            self._tcp_targets[name] = arm.tcp_pose(state)[0].copy()
            self._gripper_widths[name] = arm.gripper.width(state).item() if arm.has_gripper else OPEN
        self._drive(self._driven)

    def action(self) -> np.ndarray:
        """Return the (1, action size) action that moves every arm towards its target."""
        actions = []
        for name, arm in self._arms.items():
            width = np.array([self._gripper_widths[name]])
            actions.append(arm.action_towards(self._world.state, self._tcp_targets[name][None], width))
        return np.hstack(actions)

    def _drive(self, arm: Arm) -> None:
        """Put the controls on an arm's targets."""
        self._driven = arm
        tcp_target = self._tcp_targets[arm.name]
        self._handle.move_to(tcp_target[:3])
        self._handle.gizmo.wxyz = tcp_target[3:]
        if self._gripper_checkbox is not None:
            self._gripper_checkbox.value = self._gripper_widths[arm.name] == CLOSED

    def _accept(self) -> None:
        """Take the driven arm's targets from the controls."""
        gizmo = self._handle.gizmo
        is_closed = self._gripper_checkbox is not None and self._gripper_checkbox.value
        self._tcp_targets[self._driven.name] = poses.pose(gizmo.position, gizmo.wxyz)
        self._gripper_widths[self._driven.name] = CLOSED if is_closed else OPEN
        self._on_input()

    def _toggle_gripper(self) -> None:
        self._gripper_checkbox.value = not self._gripper_checkbox.value
        self._accept()


class _PositionHandle:
    """A position that a person can drag in the scene or type in the panel. The two stay in step."""

    def __init__(self, page: Page, label: str, scale: float, on_move: Callable[[], None], **gizmo_options: Any) -> None:
        self.gizmo = page.scene.add_transform_controls(
            f"/{label}", scale=_HANDLE_SIZE_M * scale, depth_test=False, **gizmo_options
        )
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
