"""A robot with two arms needs no code of its own, from the first step to an export."""

import json
from dataclasses import replace

import mujoco
import numpy as np
import pytest

import manipkit
from manipkit import UR5E, Box, Marker, Outcome, Pick, Place, Retreat, Sequence, TabletopTask, Together, on_top_of
from manipkit.schema.trees import named_leaves
from tests.authoring.tasks import TRIAL, TWO_ARMS, OneCube, make_env, register_trial, restored_registry
from tests.helpers import columns

ROWS = "data/chunk-000/file-000.parquet"


class EachArmsCube(TabletopTask):
    """Each arm puts the cube in front of it onto a marker."""

    robot = TWO_ARMS

    def build(self, scene):
        self.cubes = {side: scene.add(Box(name=f"{side}_cube")) for side in self.robot.arms}
        self.goals = {side: scene.add(Marker(name=f"{side}_goal")) for side in self.robot.arms}

    def reset(self, setup, rng):
        for side, (_, y, _) in self.robot.arms.items():
            self.cubes[side].place(setup, (rng.uniform(-0.05, 0), y))
            self.goals[side].place(setup, (0.1, y))

    def instruction(self, setup):
        return "Put each cube on its marker."

    def evaluate(self, state):
        held = {f"{side}_held": arm.is_grasping(state, self.cubes[side]) for side, arm in self.scene.arms.items()}
        placed = [on_top_of(state, self.cubes[side], self.goals[side]) for side in self.cubes]
        return Outcome(success=np.all(placed, axis=0), milestones=held)

    def expert(self):
        # The right arm comes first, to show that the order does not matter.
        return Together(self._deliver("right"), self._deliver("left"))

    def _deliver(self, side):
        arm = self.scene.arms[side]
        cube = self.cubes[side]
        return Sequence(Pick(arm, cube), Place(arm, cube, onto=self.goals[side]), Retreat(arm))


def tcp_in_mujoco(env, prefix):
    mujoco.mj_kinematics(env.model, env.data)
    return env.data.site(f"{prefix}tool/tip").xpos.copy()


@pytest.mark.parametrize("action_mode", ["ee_delta", "joint_target", "torque"])
@pytest.mark.parametrize(("moved", "still"), [("left", "right"), ("right", "left")])
def test_each_part_of_an_action_moves_its_own_arm(action_mode, moved, still):
    env = make_env(EachArmsCube, action_mode=action_mode)
    before, _ = env.reset(seed=0)
    action = np.zeros(14)
    for index, name in enumerate(env.task.dynamics.action.names):
        if name.endswith("gripper"):
            action[index] = 1 if name.startswith(moved) else -1
        elif name.startswith(moved):
            action[index] = 0.2
    for _ in range(4):
        after, *_ = env.step(action)

    for side in (moved, still):
        np.testing.assert_allclose(after[f"{side}_tool_pos"], tcp_in_mujoco(env, f"{side}_"), atol=1e-9)
    assert np.linalg.norm(after[f"{moved}_tool_pos"] - before[f"{moved}_tool_pos"]) > 0.005
    assert after[f"{moved}_opening"] < 0.07
    np.testing.assert_allclose(after[f"{still}_tool_pos"], before[f"{still}_tool_pos"], atol=1e-3)
    assert after[f"{still}_opening"] == pytest.approx(0.085, abs=1e-3)


@pytest.mark.parametrize("name", ["", "only"])
def test_a_single_arm_may_stand_away_from_the_robots_base(name):
    class Offset(OneCube):
        robot = replace(UR5E, arms={name: (0.05, 0.1, 0.0)})

    env = make_env(Offset)
    observation, _ = env.reset(seed=0)
    prefix = f"{name}_" if name else ""
    np.testing.assert_allclose(observation[f"{prefix}tool_pos"], tcp_in_mujoco(env, prefix), atol=1e-9)


@pytest.mark.parametrize("obs_mode", ["default", "state_dict", "state", "image", "rgbd", "pointcloud+robot_seg"])
def test_every_mode_observes_both_arms_within_its_space(obs_mode):
    env = make_env(EachArmsCube, obs_mode=obs_mode, camera_cfgs={"width": 16, "height": 16})
    env.reset(seed=0)
    observation, *_ = env.step(np.zeros(14))
    assert observation in env.observation_space

    values = {}
    for (path, signal), (_, leaf) in zip(named_leaves(env.observation_signals), named_leaves(observation), strict=True):
        if signal.names:
            values |= {f"{path}.{name}": value for name, value in zip(signal.names, leaf, strict=True)}
    for side in ("left", "right"):
        suffix = f"{side}_joint_pos.shoulder_pan_joint" if obs_mode == "default" else f"qpos.{side}_shoulder_pan_joint"
        (angle,) = (value for name, value in values.items() if name.endswith(suffix))
        assert angle == pytest.approx(env.data.joint(f"{side}_arm/shoulder_pan_joint").qpos[0], abs=1e-6)


def test_each_arm_carries_a_hand_camera_of_its_own():
    env = make_env(EachArmsCube, obs_mode="rgbd", camera_cfgs={"width": 16, "height": 16})
    observation, _ = env.reset(seed=0)
    assert observation["image"].keys() == {"base_camera", "left_hand_camera", "right_hand_camera"}
    for side in ("left", "right"):
        eye = observation["camera_param"][f"{side}_hand_camera"]["cam2world_gl"][:3, 3]
        assert np.linalg.norm(eye - tcp_in_mujoco(env, f"{side}_")) < 0.2


def test_an_arm_grasps_only_what_its_own_pads_hold():
    env = make_env(EachArmsCube)
    expert = manipkit.expert_for(env)
    env.reset(seed=0)
    for _ in range(60):
        *_, info = env.step(expert())
        if info["left_held"] and info["right_held"]:
            break
    state = env.present_state()
    arms = env.task.scene.arms.values()
    grasps = [[arm.is_grasping(state, cube)[0] for cube in env.task.cubes.values()] for arm in arms]
    assert grasps == [[True, False], [False, True]]


def test_its_episodes_are_recorded_and_then_proved_and_exported_without_the_task(tmp_path):
    root = tmp_path / "recorded"
    with restored_registry():
        register_trial(EachArmsCube)
        recorded = manipkit.collect(TRIAL, root, episodes=1, size=16, workers=1)
    assert (recorded.solved, recorded.findings) == (1, [])
    features = json.loads((root / "meta/info.json").read_text())["features"]
    values = ("dx", "dy", "dz", "rx", "ry", "rz", "gripper")
    assert features["action"]["names"] == [f"{side}_{value}" for side in ("left", "right") for value in values]
    assert features["observation.state"]["shape"] == [32]
    assert manipkit.validate(root, replay=True, workers=1)["proof"] == "bit-exact"

    exported = tmp_path / "exported"
    manipkit.export(root, exported, size=24, settings={"cameras": ["right_hand_camera"]}, workers=1)
    assert [path.name for path in (exported / "videos").iterdir()] == ["observation.images.right_hand_camera"]
    np.testing.assert_equal(columns(exported / ROWS), columns(root / ROWS))
