"""What an arm task need not write itself."""

import functools
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from manipkit.control.controllers import CONTROL_HZ
from manipkit.core import poses
from manipkit.core.seeding import Streams, uniform_noise
from manipkit.core.signals import Signal
from manipkit.sim.mujoco.physics import BatchPhysics, Parameters
from manipkit.world.arm.rig import Fields, Rig
from manipkit.world.arm.settings import ArmSettings
from manipkit.world.arm.sim import ArmSim
from manipkit.world.task import Arrays, Observation, Task

JOINT_NOISE_RAD, SPEED_NOISE_RAD_S, TRACKER_NOISE_M = 0.01, 0.05, 0.002
XYZ = ("x", "y", "z")


class ArmTask(Task):
    """A subclass gives a scene, draws its episodes, and says what is measured, rewarded and a success."""

    tool: ClassVar[str]
    home_base: ClassVar[tuple[float, float, float]]
    """Where the tool starts, pointing down, in the base frame."""
    rotates: ClassVar[bool] = False
    """Whether `ee_delta` also turns the tool."""
    episode_fields: ClassVar[Fields] = []
    """What an episode draws, other than joint positions and mocap poses. Its states carry them too."""
    signals: ClassVar[dict[str, Signal]]
    """What is known of the scene, beside the arm."""

    settings_type: ClassVar[type[ArmSettings]] = ArmSettings
    reset_options = ()
    file_settings = ("arm_mjcf",)
    fps = CONTROL_HZ

    settings: ArmSettings

    def __init__(self, settings: ArmSettings) -> None:
        self.settings = settings
        self.rig = Rig(settings, self.tool, self.objects(), self.home_base, self.rotates)
        self.robot, self.state_type = self.rig.arm.name, self.rig.state_type(self.episode_fields)
        self._nominal = self.rig.nominal_setup(self.episode_fields)
        names, joints = self.rig.action_names, self.rig.joint_names
        self.action = Signal((len(names),), "float32", -1, 1, self.rig.controller.unit, "the policy", names)
        self._arm_signals = {
            "joint_pos": Signal.vector(joints, "rad", "joint encoders"),
            "joint_vel": Signal.vector(joints, "rad/s", "joint encoders, differentiated"),
            "tool_pos": Signal.vector(XYZ, "m", "forward kinematics of joint_pos"),
        }
        self._measurable = {name: signal for name, signal in self.signals.items() if not signal.privileged}
        self.observation = self._arm_signals | self._measurable
        self.recorded = {
            "observation.state": Signal.joined(self._arm_signals),
            "observation.environment_state": Signal.joined(self._measurable),
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker compiles the scene once, and is not sent it with every job."""
        return _shared, (type(self), self.settings.model_dump_json())

    @abstractmethod
    def objects(self) -> str:
        """MJCF of all that is not the arm, its tool or the table."""

    @abstractmethod
    def place(self, setup: np.ndarray, streams: Streams) -> None:
        """Turn the nominal set-up into one episode's."""

    @abstractmethod
    def sense(self, state: np.ndarray) -> Arrays:
        """The value of each of `signals`, free of noise."""

    def parameters(self, setups: np.ndarray) -> Parameters:
        """The fields of the model that differ from episode to episode."""
        return {}

    def make_sim(self, worlds: int) -> ArmSim:
        return ArmSim(self, BatchPhysics(self.rig.model, worlds))

    def sample(self, streams: Streams, options: Mapping[str, Any]) -> np.ndarray:
        setup, (least, most) = self._nominal.copy(), self.settings.action_delay
        self.place(setup, streams)
        setup["delay"] = least if least == most else streams.of("delay").integers(least, most + 1)
        setup["noise_seed"] = streams.of("noise").integers(2**53) if self.settings.observation_noise else 0
        return setup

    def observe(self, state: np.ndarray) -> Observation:
        measured = self.measure(state)
        return {name: measured[name] for name in self._arm_signals | self._measurable}

    def measure(self, state: np.ndarray) -> Arrays:
        """The arm's signals and the task's. Their noise follows from the state, so asking twice changes nothing."""
        values = {
            "joint_pos": state["joint_pos"],
            "joint_vel": state["joint_vel"],
            "tool_pos": state["tool_pose"][:, :3],
        }
        values = {name: each.copy() for name, each in (values | self.sense(state)).items()}
        if scale := self.settings.observation_noise:
            sizes = {"joint_pos": JOINT_NOISE_RAD, "joint_vel": SPEED_NOISE_RAD_S}
            sizes |= {name: signal.noise for name, signal in self.signals.items() if signal.noise}
            for name, size in sizes.items():
                values[name] += (
                    scale * size * uniform_noise(state["noise_seed"], state["step"], name, values[name].shape[1])
                )
            tool = self.rig.chain.tool_pose(values["joint_pos"])[:, :3]
            values["tool_pos"] = poses.from_frame(self.base_pose(state), tool)
        return values

    def record(self, before: np.ndarray, after: np.ndarray) -> Arrays:
        measured = self.measure(before)
        groups = zip(self.recorded, (self._arm_signals, self._measurable), strict=True)
        return {column: np.hstack([measured[name] for name in names]) for column, names in groups}

    def base_pose(self, state: np.ndarray) -> np.ndarray:
        return state["mocap"][..., self.rig.base, :]

    def action_towards(self, state: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The action, in this task's mode, that moves the tool towards poses in the world."""
        queued = (state["actions"] * (np.arange(state["actions"].shape[1]) < state["delay"][:, None])[..., None]).sum(
            axis=1
        )
        return self.rig.controller.towards(state, poses.to_frame(self.base_pose(state), wanted), queued)

    def expert_view(self, state: np.ndarray) -> np.ndarray:
        return state

    def solved(self, state: np.ndarray) -> np.ndarray:
        return self.success(state)

    def aborted(self, state: np.ndarray) -> np.ndarray:
        return state["unstable"].copy()

    def valid(self, state: np.ndarray) -> np.ndarray:
        return ~state["unstable"]

    def info(self, state: np.ndarray) -> Arrays:
        return {"invalid": self.aborted(state)}

    def files(self) -> dict[str, tuple[str, bytes]]:
        return {"arm_mjcf": (".mjz", self.rig.arm.bundle)} if self.rig.arm.bundle else {}

    def render(self, state: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@functools.lru_cache(4)
def _shared(task_type: type[ArmTask], settings: str) -> ArmTask:
    return task_type(task_type.settings_type.model_validate_json(settings))
